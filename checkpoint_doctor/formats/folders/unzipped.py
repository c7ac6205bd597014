"""A torch archive that someone unzipped."""

from checkpoint_doctor.core.index import Checkpoint
from checkpoint_doctor.core.source import ByteSource
from checkpoint_doctor.files.place import Place
from checkpoint_doctor.formats import torch_zip, torchscript
from checkpoint_doctor.formats.zips.archive import Archive, Record

_DEEPEST = 16


def is_unzipped(names: list[str]) -> bool:
    # Any project may have a data.pkl beside a data folder.
    visible = {name for name in names if not name.startswith(".")}
    marked = not visible.isdisjoint(("version", "byteorder", "constants.pkl"))
    return "data.pkl" in visible and (marked or visible == {"data.pkl", "data"})


def read_unzipped(folder: Place) -> Checkpoint:
    files = {}
    pending = [("archive", folder)]
    while pending:
        name, place = pending.pop()
        if not place.is_folder():
            files[name] = place.open()
        elif name.count("/") < _DEEPEST:
            pending += [(f"{name}/{child}", place.child(child)) for child in place.names()]
    return read_records(files)


def read_records(files: dict[str, ByteSource]) -> Checkpoint:
    records = {name: Record(name, data) for name, data in files.items()}
    archive = Archive(records, unzipped=True, checksums=False)
    checkpoint = torchscript.read_archive(archive) or torch_zip.read_archive(archive)
    checkpoint.size_bytes = sum(record.data.size_bytes for record in archive.records.values())
    return checkpoint
