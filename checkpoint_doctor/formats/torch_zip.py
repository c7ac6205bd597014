"""What torch.save has written since 1.6, and what LibTorch's `pickle_save` writes."""

from dataclasses import replace

from checkpoint_doctor.core.dtypes import Kind
from checkpoint_doctor.core.index import Checkpoint
from checkpoint_doctor.core.listing import Listing
from checkpoint_doctor.formats.interface import Blueprint, Candidate, Format
from checkpoint_doctor.formats.pickled.document import enter_pickle
from checkpoint_doctor.formats.pickled.rewrite import StorageKeys, write_pickle
from checkpoint_doctor.formats.torch_archive import TorchArchive, closing_records
from checkpoint_doctor.formats.zips.archive import Archive
from checkpoint_doctor.formats.zips.write import ALIGNMENT, literal, zip_blueprint


def read_archive(archive: Archive) -> Listing:
    listing = Listing(TORCH_ZIP.name)
    records = TorchArchive(archive, "data.pkl", listing)
    pickle = records.pickle("data.pkl", "data")
    enter_pickle(listing, pickle)
    records.finish()
    if any(path.startswith("torch.jit._pickle.") for path in pickle.globals):
        listing.format = LIBTORCH_PICKLE.name
    return listing


def read(candidate: Candidate) -> Listing | None:
    if candidate.archive is None or not candidate.has_record("data.pkl"):
        return None
    return read_archive(candidate.archive)


def write(checkpoint: Checkpoint) -> Blueprint:
    keys = StorageKeys()
    pickle = write_pickle(checkpoint, keys, for_libtorch=checkpoint.format == LIBTORCH_PICKLE.name)
    records = {
        "data.pkl": literal(pickle),
        ".format_version": literal(b"1"),
        ".storage_alignment": literal(b"%d" % ALIGNMENT),
        "byteorder": literal(b"little"),
        **{f"data/{key}": storage for key, storage in keys.payloads().items()},
        **closing_records(checkpoint),
    }
    return zip_blueprint({f"archive/{name}": storage for name, storage in records.items()})


# The formats that are a pickle with storages differ little from this.
PICKLED = Format(
    name="",
    loader="torch.load",
    read=read,
    write=write,
    holds=lambda dtype: dtype.kind is not Kind.FOREIGN,
    keeps_views=True,
    keeps_objects=True,
    has_checksums=True,
)
TORCH_ZIP = replace(
    PICKLED,
    name="torch-zip",
    to="torch",
    family="torch",
    suffixes=(".pt", ".pth", ".bin", ".ckpt", ".pth.tar", ".pt.tar", ".ckpt.tar"),
    other_suffixes=(".pt.gz", ".pth.gz"),
    shard_suffix=".bin",
)
LIBTORCH_PICKLE = replace(
    PICKLED,
    name="libtorch-pickle",
    family="libtorch",
    holds_state_dict=False,
    loader="torch::pickle_load in C++, or torch.load(weights_only=False)",
    described_as="the output of LibTorch's pickle_save",
    own_globals=("torch.jit._pickle.*",),
)
