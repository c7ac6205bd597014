"""The records of a torch archive that was unzipped, into a folder or into another archive."""

from checkpoint_doctor.core.index import Checkpoint
from checkpoint_doctor.core.source import ByteSource
from checkpoint_doctor.formats import torch_zip, torchscript
from checkpoint_doctor.formats.zips.archive import Archive, Record


def read_records(files: dict[str, ByteSource]) -> Checkpoint:
    records = {name: Record(name, data) for name, data in files.items()}
    archive = Archive(records, unzipped=True, checksums=False)
    checkpoint = torchscript.read_archive(archive) or torch_zip.read_archive(archive)
    checkpoint.size_bytes = sum(record.data.size_bytes for record in archive.records.values())
    return checkpoint
