"""The records of a torch archive that was unzipped, into a folder or into another archive."""

from checkpoint_doctor.core.listing import Listing
from checkpoint_doctor.core.source import ByteSource
from checkpoint_doctor.formats import torch_zip, torchscript
from checkpoint_doctor.formats.zips.archive import Archive, Record


def read_records(files: dict[str, ByteSource]) -> Listing:
    records = {name: Record(name, data) for name, data in files.items()}
    archive = Archive(records, unzipped=True, checksums=False)
    listing = torchscript.read_archive(archive) or torch_zip.read_archive(archive)
    listing.size_bytes = sum(record.data.size_bytes for record in archive.records.values())
    return listing
