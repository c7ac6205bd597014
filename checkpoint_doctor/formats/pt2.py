"""Programs saved by torch.export."""

from dataclasses import replace
from typing import Any

from checkpoint_doctor.core.defects import cut_short, malformed
from checkpoint_doctor.core.dtypes import DTYPES
from checkpoint_doctor.core.index import Group, PickleFacts, Storage, Tensor, View
from checkpoint_doctor.core.jsontext import parse_json
from checkpoint_doctor.core.keys import join_key
from checkpoint_doctor.core.listing import Listing
from checkpoint_doctor.formats import torch_zip
from checkpoint_doctor.formats.interface import Candidate, Format
from checkpoint_doctor.formats.stated import SHAPE_ERRORS, stated_layout
from checkpoint_doctor.formats.torch_archive import TorchArchive
from checkpoint_doctor.formats.zips.archive import Archive, Record

_EARLY_CODES = (
    "uint8 int8 int16 int32 int64 float16 float32 float64 complex32 complex64 complex128 bool "
    "bfloat16"
)
_LATER_CODES = (
    "uint16 float8_e4m3fn float8_e5m2 float8_e4m3fnuz float8_e5m2fnuz float8_e8m0fnu uint32 uint64"
)
_DTYPES = dict(enumerate(_EARLY_CODES.split(), 1)) | dict(enumerate(_LATER_CODES.split(), 28))


# Where torch.save files lie within an archive, and the path that their tensors get.
# Newer releases of torch keep raw records instead.
_SAVED_STATES = {
    "serialized_state_dict.pt": "",
    "serialized_constants.pt": "#constants",
    "data/weights/model.pt": "",
    "data/constants/model.pt": "#constants",
}


def read(candidate: Candidate) -> Listing | None:
    archive, listing = candidate.archive, Listing(PT2.name)
    if archive is not None and candidate.has_record("archive_format"):
        _read_package(archive, listing)
    elif archive is not None and "serialized_exported_program.json" in archive.records:
        _read_plain_zip(archive, listing)
    else:
        return None
    listing.extras["program"] = "<exported graph>"
    listing.notes.append("The exported graph was checksummed, not examined.")
    return listing


def _read_plain_zip(archive: Archive, listing: Listing) -> None:
    if archive.lost_directory:
        raise cut_short("The archive is cut short or damaged, so torch.export.load fails.")
    for name, record in archive.records.items():
        listing.storages.append(record.as_storage())
        _absorb(listing, record, name)


def _read_package(archive: Archive, listing: Listing) -> None:
    records = TorchArchive(archive, "archive_format", listing)
    configs = [
        n
        for n in records.unclaimed
        if n.endswith(("_weights_config.json", "_constants_config.json"))
    ]
    if not configs and archive.lost_directory:
        raise cut_short("The file breaks off before its list of weights.")
    for name in configs:
        try:
            _read_config(name, parse_json(records.text(name) or "")[0]["config"], records)
        except SHAPE_ERRORS as error:
            template = "Record {record} does not describe its tensors: {error}."
            raise malformed(template, record=name, error=repr(error)) from error
    # Sample inputs and tensor subclasses are whole torch.save files within the archive.
    for name, record in records.unclaimed.items():
        if name.startswith("data/"):
            _absorb(listing, record, name)
    records.finish()


def _read_config(config_name: str, config: Any, records: TorchArchive) -> None:
    folder, _, file_name = config_name.rpartition("/")
    model = file_name.rsplit("_", 2)[0]
    path = "" if model == "model" else model
    path = join_key(path, "#constants") if folder.endswith("constants") else path
    storages: dict[str, Storage] = {}
    for name, entry in config.items():
        if entry["use_pickle"]:
            continue
        meta, record = entry["tensor_meta"], f"{folder}/{entry['path_name']}"
        dtype = DTYPES[_DTYPES[meta["dtype"]]]
        if record not in storages:
            storages[record] = records.whole_record(record, dtype)
        sizes = ([size["as_int"] for size in meta[field]] for field in ("sizes", "strides"))
        view = View(
            storages[record], *stated_layout(meta["storage_offset"]["as_int"], *sizes), dtype
        )
        records.listing.groups.setdefault(path, Group(path))
        records.listing.tensors.append(Tensor(join_key(path, name), path, name, view))


def _absorb(listing: Listing, record: Record, name: str) -> None:
    """Take in a record that is a whole torch.save file."""
    inner = torch_zip.read(Candidate(record.data))
    if inner is None or inner.pickle is None:
        return
    listing.add_pickle(PickleFacts(2, inner.pickle.globals, ()))
    if "sample_inputs" in name or "example_inputs" in name:
        return
    listing.storages += inner.storages
    path = _SAVED_STATES.get(name, name)
    for tensor in inner.tensors:
        group = path if name in _SAVED_STATES and tensor.group == "" else None
        key = join_key(path, tensor.key).rstrip("/")
        listing.tensors.append(replace(tensor, key=key, group=group))
        if group is not None:
            listing.groups.setdefault(group, Group(group))


PT2 = Format(
    name="pt2",
    suffixes=(".pt2",),
    loader="torch.export.load",
    described_as="a program saved by torch.export",
    read=read,
    keeps_views=True,
    has_checksums=True,
)
