"""torch's zip container, which torch.save, TorchScript, LibTorch and .pt2 share."""

import re
from collections.abc import Container
from typing import Any

from checkpoint_doctor.core import limits
from checkpoint_doctor.core.defects import SALVAGE_THE_REST, Fault, Remedy, cut_short, malformed
from checkpoint_doctor.core.dtypes import DType
from checkpoint_doctor.core.findings import Severity
from checkpoint_doctor.core.index import Checkpoint, Storage, keys_using
from checkpoint_doctor.core.listing import Listing
from checkpoint_doctor.core.text import is_unicode
from checkpoint_doctor.files.place import escapes_folder
from checkpoint_doctor.formats.bounds import report_escaping_entries, report_truncation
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
                "The file breaks off before the end of {record}, which lists the tensors, so none "
                f'can be named or saved. Loading fails with "{NO_DIRECTORY_SYMPTOM}".',
                record=name,
            )
        table = StorageTable()
        limit = limits.PICKLE_BYTES if record.deflated else limits.INT64_MAX
        pickle = parse(record.verify(limit), persistent=table)
        if table.has_module_sources:
            raise malformed("The pickle refers to a class's source, which only legacy files may.")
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

    def _report_rebuildable(self, fault: Fault, template: str, **measured: Any) -> None:
        self.listing.report(fault, template, REBUILD, (), Remedy.REWRITE, **measured)

    def _report_losses(self) -> None:
        listing, directory = self.listing, self.archive.lost_directory
        lost = {s: record for s, record in self.bound if s.data is None and s.size_bytes}
        if lost and directory == NO_DIRECTORY:
            report_truncation(listing, self._missing_bytes(), NO_DIRECTORY_SYMPTOM)
        elif lost:
            are_absent = all(record is None for record in lost.values())
            listing.report(
                Fault.TRUNCATED if are_absent else Fault.MALFORMED,
                "Records {records} are absent or the wrong size: {missing_bytes:,} bytes are "
                'missing. Loading fails with "failed locating file" or "record size".',
                SALVAGE_THE_REST,
                keys_using(listing.tensors, set(lost)),
                Remedy.SALVAGE,
                records=[storage.name for storage in lost],
                missing_bytes=sum(storage.size_bytes for storage in lost),
            )
        elif directory == NO_DIRECTORY:
            template = (
                "The file lost its last {missing_bytes:,} bytes, with the zip directory, but every "
                f'tensor is there. Loading fails with "{NO_DIRECTORY_SYMPTOM}".'
            )
            self._report_rebuildable(Fault.TRUNCATED, template, missing_bytes=self._missing_bytes())
        elif directory:
            template = directory.template + " Every tensor is there, but loading may fail."
            self._report_rebuildable(Fault.MALFORMED, template, **directory.measured)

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
        fault = Fault.ARCHIVE_LAYOUT
        if self.archive.unzipped:
            self._report_rebuildable(fault, "This is unzipped, and torch.load opens only the zip.")
        elif not one_folder:
            template = "The archive's records are not all in one top folder, so loading fails."
            self._report_rebuildable(fault, template)
        elif self.archive.lost_directory:
            return
        elif holes or not _VERSION.fullmatch(version):
            template = "The archive lacks a valid {records} record, so loading fails."
            self._report_rebuildable(fault, template, records=holes or ["version"])
        elif int(version) > _NEWEST_VERSION:
            template = "The archive is of version {version}, which is too new for torch to load."
            hint = "Open it with the torch that wrote it, or get a new copy."
            self.listing.report(fault, template, hint, remedy=None, version=int(version))
        elif not is_unicode(self.text(".data/serialization_id") or ""):
            self._report_rebuildable(fault, "The serialization id is not text, so loading fails.")
        elif any(record is not None and record.deflated for _, record in self.bound):
            template = (
                "The tensors are compressed. A default load works, but `mmap=True` silently gives "
                "wrong values."
            )
            self._report_rebuildable(fault, template, severity=Severity.WARNING)
        elif self.text(".format_version") and not self._offsets_can_be_computed():
            template = (
                "The records are not where torch would put them. The usual loads work, `mmap=True` "
                "too, but one under `calculate_storage_offsets` fails or gives wrong values."
            )
            self._report_rebuildable(fault, template, severity=Severity.INFO)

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
            report_escaping_entries(listing, outside, Remedy.SALVAGE)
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
