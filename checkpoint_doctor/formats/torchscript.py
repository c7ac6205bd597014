"""TorchScript archives, which LibTorch's `torch::save` and OutputArchive write too."""

import re
from dataclasses import replace

from checkpoint_doctor.core.defects import Fault, Remedy
from checkpoint_doctor.core.errors import DoctorError
from checkpoint_doctor.core.index import Checkpoint, Storage
from checkpoint_doctor.core.listing import Listing
from checkpoint_doctor.formats import torch_zip
from checkpoint_doctor.formats.interface import Blueprint, Candidate
from checkpoint_doctor.formats.pickled.document import Script, enter_pickle
from checkpoint_doctor.formats.pickled.rewrite import StorageKeys, write_pickle
from checkpoint_doctor.formats.pickled.storages import has_storage_class
from checkpoint_doctor.formats.torch_archive import TorchArchive, closing_records
from checkpoint_doctor.formats.zips.archive import Archive
from checkpoint_doctor.formats.zips.write import literal, zip_blueprint

_MODULE_CLASS = re.compile(
    r"^class (\w+)\(Module\):\n  __parameters__ = \[(.*)\]\n(?:  __buffers__ = \[(.*)\]\n)?", re.M
)


def read(candidate: Candidate) -> Listing | None:
    return read_archive(candidate.archive) if candidate.archive else None


def read_archive(archive: Archive) -> Listing | None:
    folder = archive.folder_of("data.pkl")
    if folder is None:
        return None
    if not any(archive.has_name_starting(folder + start) for start in ("constants.pkl", "code/")):
        return None
    listing = Listing(TORCHSCRIPT.name)
    records = TorchArchive(archive, "data.pkl", listing)
    data = records.pickle("data.pkl", "data")
    script = Script(data.root, globals=data.globals, effects=data.effects)
    # The version decides how old operators behave, so it cannot be made up.
    has_version = not {"version", ".data/version"}.isdisjoint(records.unclaimed)
    script.runnable = "constants.pkl" in records.unclaimed and has_version
    script.state_names = _state_names(records)
    # The mobile interpreter's bytecode refers to the constants by key, so they cannot move.
    if "bytecode.pkl" in records.unclaimed:
        listing.notes.append("The constants of a mobile archive were checksummed, not examined.")
    elif script.runnable:
        script.constants = records.pickle("constants.pkl", "constants")
    enter_pickle(listing, script)
    records.finish()
    if not script.runnable:
        _report_lost_code(listing)
    return listing


def _report_lost_code(listing: Listing) -> None:
    listing.defects = [d for d in listing.defects if d.remedy is not Remedy.REWRITE]
    template = "The archive lost its code, constants or version, so torch.jit.load fails."
    hint = "Get a new copy. Failing that, `fix --salvage --extract` saves the weights."
    listing.report(Fault.TRUNCATED, template, hint, remedy=Remedy.SALVAGE)


def _state_names(records: TorchArchive) -> dict[str, list[str]]:
    """Only the code tells parameters and buffers from other tensor attributes."""
    names = {}
    for path in records.unclaimed:
        if path.startswith("code/") and path.endswith(".py"):
            module = path.removeprefix("code/").removesuffix(".py").replace("/", ".")
            for name, parameters, buffers in _MODULE_CLASS.findall(records.text(path) or ""):
                names[f"{module}.{name}"] = re.findall(r'"([^"]*)"', parameters + buffers)
    return names


def write(checkpoint: Checkpoint) -> Blueprint:
    from checkpoint_doctor.formats.libtorch_module import module_records

    script = checkpoint.document
    records = (
        _own_records(checkpoint, script)
        if isinstance(script, Script)
        else module_records(checkpoint)
    )
    records |= {**closing_records(checkpoint), "byteorder": literal(b"little")}
    return zip_blueprint({f"archive/{name}": storage for name, storage in records.items()})


def _own_records(checkpoint: Checkpoint, script: Script) -> dict[str, Storage]:
    if not script.runnable:
        raise DoctorError(
            f"{checkpoint.path}: a TorchScript archive cannot run without its code. "
            "Add --extract to write the weights as a state dict."
        )
    records: dict[str, Storage] = {}
    for name, pickle in (("data", script), ("constants", script.constants)):
        if pickle is not None:
            keys = StorageKeys()
            written = write_pickle(checkpoint, keys, pickle, for_libtorch=True)
            records |= {f"{name}/{key}": storage for key, storage in keys.payloads().items()}
            records[f"{name}.pkl"] = literal(written)
    return records


TORCHSCRIPT = replace(
    torch_zip.PICKLED,
    name="torchscript",
    to="libtorch",
    family="libtorch",
    other_suffixes=(".ptl", ".torchscript"),
    may_be_named_as=("torch-zip", "pt2"),
    holds_state_dict=False,
    is_program=True,
    described_as="a TorchScript or LibTorch archive, with code that was not examined",
    own_globals=("__torch__.*", "torch.jit._pickle.*"),
    loader="torch.jit.load, or torch::load in C++",
    read=read,
    write=write,
    holds=has_storage_class,
)
