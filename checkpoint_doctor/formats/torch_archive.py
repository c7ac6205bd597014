"""torch's zip container, which torch.save, TorchScript, LibTorch and .pt2 share."""

import re
from collections.abc import Container

from checkpoint_doctor.core import limits
from checkpoint_doctor.core.defects import (
    SALVAGE_THE_REST,
    Defect,
    Fault,
    Remedy,
    cut_short,
    malformed,
)
from checkpoint_doctor.core.dtypes import DType
from checkpoint_doctor.core.findings import Severity
from checkpoint_doctor.core.index import Checkpoint, Storage, keys_using
from checkpoint_doctor.core.listing import Listing
from checkpoint_doctor.core.text import is_unicode, list_text
from checkpoint_doctor.files.place import escapes_folder
from checkpoint_doctor.formats.bounds import report_truncation
from checkpoint_doctor.formats.pickled.storages import StorageTable
from checkpoint_doctor.formats.zips.archive import Archive, Record
from checkpoint_doctor.formats.zips.directory import NO_DIRECTORY
from checkpoint_doctor.formats.zips.write import ALIGNMENT, literal, record_end, zip_blueprint
from checkpoint_doctor.pickles.nodes import Pickle
from checkpoint_doctor.pickles.parse import parse

NO_DIRECTORY_SYMPTOM = "failed finding central directory"
REBUILD = "`fix` rebuilds the archive in torch's own layout."
# These describe one particular layout, so a rewrite makes its own.
_REGENERATED = (".format_version", ".storage_alignment", "byteorder", ".data/serialization_id")
_DESKTOP_LITTER = ("__MACOSX/", ".DS_Store", "Thumbs.db")
_VERSION = re.compile(r"[ \t\r\n]*[1-9][0-9]{0,8}[ \t\r\n]*")
_NEWEST_VERSION = 10


class TorchArchive:
    """Reads records by their names within the top folder, noting all that torch would refuse."""

    def __init__(self, archive: Archive, marker: str, listing: Listing) -> None:
        self.archive = archive
        self.listing = listing
        self.folder = archive.folder_of(marker) or ""
        self.unclaimed: dict[str, Record] = {}
        self.strays: list[str] = []
        for name, record in archive.records.items():
            if name.startswith(self.folder):
                self.unclaimed[name.removeprefix(self.folder)] = record
            else:
                self.strays.append(name)
        self.bound: list[tuple[Storage, Record | None]] = []
        byte_order = self.text("byteorder")
        if byte_order not in (None, "little", "big"):
            raise malformed("Record byteorder says neither little nor big.")
        self.big_endian = byte_order == "big"

    def text(self, name: str) -> str | None:
        record = self.unclaimed.get(name)
        if record is None:
            return None
        return record.verify(limits.HEADER_BYTES).read_all().decode("utf-8", "surrogateescape")

    def pickle(self, name: str, storage_folder: str) -> Pickle:
        record = self.unclaimed.pop(name, None)
        if record is None:
            raise cut_short(
                f"The file breaks off before the end of {name}, which lists the tensors, so none "
                f'can be named or saved. Loading fails with "{NO_DIRECTORY_SYMPTOM}".'
            )
        table = StorageTable()
        limit = limits.PICKLE_BYTES if record.deflated else limits.INT64_MAX
        pickle = parse(record.verify(limit), persistent=table)
        if table.has_module_sources:
            raise malformed(f"{name} refers to a class's source, which only legacy files may.")
        for key, storage in table.storages.items():
            self.bind(storage, f"{storage_folder}/{key}")
        return pickle

    def bind(self, storage: Storage, name: str) -> None:
        record = self.unclaimed.pop(name, None)
        storage.name, storage.big_endian = name, self.big_endian
        if record is not None and record.data.size_bytes == storage.size_bytes:
            storage.data, storage.crc = record.data, record.crc
        self.bound.append((storage, record))
        self.listing.storages.append(storage)

    def whole_record(self, name: str, dtype: DType) -> Storage:
        """Bind a record whose length nothing else states."""
        record = self.unclaimed.get(name)
        storage = Storage(name, record.data.size_bytes if record else dtype.size_bytes, dtype)
        self.bind(storage, name)
        return storage

    def finish(self) -> None:
        """Call once the tensors are indexed, so that defects can name them."""
        self._report_losses()
        self._report_layout()
        self._keep_other_records()
        stored = [storage for storage, _ in self.bound if storage.size_bytes and storage.data]
        if not self.archive.checksums or (stored and not any(s.crc for s in stored)):
            # `skip_data` leaves the checksums of the storages, and only those, at zero.
            for storage in stored:
                storage.crc = None
            self.listing.placeholders = self.archive.checksums
            self.listing.notes.append(
                "The tensors were saved without checksums, so damaged values cannot be detected."
            )

    def _defect(self, fault: Fault, message: str, severity: Severity = Severity.ERROR) -> None:
        self.listing.defects.append(Defect(fault, message, REBUILD, (), Remedy.REWRITE, severity))

    def _report_losses(self) -> None:
        listing, reason = self.listing, self.archive.lost_directory
        lost = {s: record for s, record in self.bound if s.data is None and s.size_bytes}
        if lost and reason == NO_DIRECTORY:
            report_truncation(listing, self._missing_bytes(), NO_DIRECTORY_SYMPTOM)
        elif lost:
            absent = all(record is None for record in lost.values())
            message = (
                f"Records {list_text(storage.name for storage in lost)} are "
                + ("absent, as after an interrupted save" if absent else "absent or the wrong size")
                + f": {sum(storage.size_bytes for storage in lost):,} bytes are missing. Loading "
                'fails with "failed locating file" or "record size".'
            )
            fault = Fault.TRUNCATED if absent else Fault.MALFORMED
            keys = keys_using(listing.tensors, set(lost))
            listing.defects.append(Defect(fault, message, SALVAGE_THE_REST, keys, Remedy.SALVAGE))
        elif reason == NO_DIRECTORY:
            self._defect(
                Fault.TRUNCATED,
                f"The file lost its last {self._missing_bytes():,} bytes, with the zip directory, "
                f'but every tensor is there. Loading fails with "{NO_DIRECTORY_SYMPTOM}".',
            )
        elif reason:
            self._defect(
                Fault.MALFORMED,
                f"The archive is damaged: {reason.rstrip('.')}. Every tensor is there, but loading "
                'may fail with "PytorchStreamReader failed reading zip archive".',
            )

    def _missing_bytes(self) -> int:
        """Lay out the file as torch.save would have finished it."""
        sizes = {name: record.data.size_bytes for name, record in self.archive.records.items()}
        expected = {storage.name: storage.size_bytes for storage, _ in self.bound}
        expected["version"] = 2
        if "byteorder" in self.unclaimed:
            expected[".data/serialization_id"] = 40
        sizes |= {self.folder + name: size for name, size in expected.items()}
        whole = zip_blueprint({name: Storage(name, size) for name, size in sizes.items()})
        return max(1, whole.size_bytes - self.archive.filled_bytes)

    def _report_layout(self) -> None:
        version = self.text(_version_record(self.unclaimed)) or ""
        holes = [storage.name for storage, record in self.bound if not record and storage.complete]
        one_folder = self.folder.count("/") == 1 and not self.strays
        if self.archive.unzipped:
            message = "This is a checkpoint that was unzipped, and torch.load opens only the zip."
        elif not one_folder:
            message = (
                "The archive was zipped again, and its records are not all in one top folder. "
                'Loading fails with "file in archive is not in a subdirectory" or "failed locating '
                'file".'
            )
        elif self.archive.lost_directory:
            return
        elif holes or not _VERSION.fullmatch(version):
            message = (
                f"The archive lacks a valid {list_text(holes) or 'version'} record, so loading "
                "fails."
            )
        elif int(version) > _NEWEST_VERSION:
            message = (
                f"The archive is of version {int(version)}, and torch reads up to "
                f'{_NEWEST_VERSION}. Loading fails with "maximum supported version".'
            )
            hint = "Open it with the torch that wrote it, or get a new copy."
            self.listing.defects.append(Defect(Fault.ARCHIVE_LAYOUT, message, hint, (), None))
            return
        elif not is_unicode(self.text(".data/serialization_id") or ""):
            message = "The archive's serialization id is not text, so loading fails."
        else:
            self._report_hazards()
            return
        self._defect(Fault.ARCHIVE_LAYOUT, message)

    def _report_hazards(self) -> None:
        if any(record is not None and record.deflated for _, record in self.bound):
            severity = Severity.WARNING
            cause = "The tensors are compressed. A default load works, but `mmap=True`"
        elif self.text(".format_version") and not self._offsets_can_be_computed():
            severity = Severity.INFO
            cause = (
                "The records are not where torch would put them. The usual loads work, `mmap=True` "
                "too, but one under `calculate_storage_offsets` fails or"
            )
        else:
            return
        self._defect(Fault.ARCHIVE_LAYOUT, f"{cause} silently gives wrong values.", severity)

    def _offsets_can_be_computed(self) -> bool:
        stated = (self.text(".storage_alignment") or str(ALIGNMENT)).strip()
        if not stated.isdecimal() or len(stated) > 12 or not int(stated):
            raise malformed("Record .storage_alignment holds no usable number.")
        expected, alignment = None, int(stated)
        for _, record in self.bound:
            if record is None:
                return True
            if expected is None and not record.name.endswith("/0"):
                return False
            if expected is not None and expected != record.header_offset:
                return False
            name = record.name.encode("utf-8", "surrogateescape")
            expected = record_end(record.header_offset, name, record.data.size_bytes, alignment)
        return True

    def _keep_other_records(self) -> None:
        listing = self.listing
        outside = [name for name in self.archive.records if escapes_folder(name)]
        if outside:
            message = f"Archive entries point outside their folder: {list_text(outside)}."
            hint = "Do not unzip this file. `fix --salvage` writes the checkpoint without them."
            listing.defects.append(Defect(Fault.OUT_OF_BOUNDS, message, hint, (), Remedy.SALVAGE))
        left_behind = self.strays
        for name, record in self.unclaimed.items():
            storage = record.as_storage()
            listing.storages.append(storage)
            if (name.startswith("data/") and name[5:].isdecimal()) or record.name in outside:
                left_behind.append(name)
            elif name not in _REGENERATED and not name.endswith(_DESKTOP_LITTER):
                listing.attachments[name] = storage
        listing.neighbours = tuple(
            name for name in left_behind if not any(part in name for part in _DESKTOP_LITTER)
        )


def _version_record(names: Container[str]) -> str:
    return ".data/version" if ".data/version" in names else "version"


def closing_records(checkpoint: Checkpoint) -> dict[str, Storage]:
    """Return the records that follow the storages: the archive's own, and a version."""
    records = dict(checkpoint.attachments)
    for name in (".data/version", "version"):
        data = records[name].data if name in records else None
        if data is not None and _VERSION.fullmatch(data.read(0, 16).decode("latin1")):
            return records
        records.pop(name, None)
    return {**records, "version": literal(b"3\n")}
