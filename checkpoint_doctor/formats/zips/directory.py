"""Finds records through the central directory, as strictly as torch's reader does."""

import struct

from checkpoint_doctor.core import limits
from checkpoint_doctor.core.defects import DamageError, Defect, Fault, malformed, over_limit
from checkpoint_doctor.core.source import ByteSource, Window, filled_bytes
from checkpoint_doctor.formats.zips import archive as zips
from checkpoint_doctor.formats.zips.archive import Archive, Payload, Record
from checkpoint_doctor.formats.zips.walk import walk_records

NO_DIRECTORY = Defect(Fault.MALFORMED, "The archive has no central directory.")
_LONGEST_COMMENT_BYTES = 0xFFFF
_AMPLE_ENTRY_BYTES = 1024
_ENCRYPTED_OR_PATCHED = 0x2061
_FOLDER_ATTRIBUTE = 0x10
# A central entry without its versions, times and internal attributes.
_ENTRY_FIELDS = struct.Struct("<4s4xHH4xIIIHHHH2xII").unpack_from


def read_archive(source: ByteSource) -> Archive:
    """Fall back on walking the records from the front where the directory is gone or broken."""
    try:
        count, size_bytes, offset = _locate(source)
        archive = _read_directory(source, count, size_bytes, offset)
        end = _own_end(source, offset + size_bytes, 0)
    except DamageError as error:
        if error.defect.fault is Fault.OVER_LIMIT:
            raise
        archive, offset = walk_records(source)
        archive.lost_directory = error.defect
        archive.filled_bytes = filled_bytes(source)
        has_directory = source.read(offset, 4) == b"PK\1\2"
        end = _own_end(source, offset, len(archive.records)) if has_directory else None
        if end is not None and end < source.size_bytes:
            template = "{surplus_bytes:,} bytes follow the archive."
            count = source.size_bytes - end
            archive.lost_directory = malformed(template, surplus_bytes=count).defect
    if end is not None and end < source.size_bytes:
        archive.surplus_bytes = filled_bytes(Window(source, end, source.size_bytes))
    total_bytes = sum(record.data.size_bytes for record in archive.records.values())
    if total_bytes > (limit := limits.decompressed_bytes(source.size_bytes)):
        raise over_limit("The decompressed size of the archive in bytes", limit)
    archive.drop_absent_checksums()
    return archive


def _own_end(source: ByteSource, start: int, entry_count: int) -> int | None:
    """Return where the first end record after `start`, and that many entries, ends."""
    data = source.read(start, min((entry_count + 1) * _AMPLE_ENTRY_BYTES, limits.HEADER_BYTES))
    at = data.find(b"PK\5\6", 0, len(data) - zips.END_RECORD.size + 4)
    if at < 0:
        return None
    comment_bytes: int = zips.END_RECORD.unpack_from(data, at)[-1]
    return start + at + zips.END_RECORD.size + comment_bytes


def _read_directory(source: ByteSource, count: int, size_bytes: int, offset: int) -> Archive:
    if count > 2 * limits.TENSORS or size_bytes > 2 * limits.HEADER_BYTES:
        raise over_limit("The number of records in the archive", 2 * limits.TENSORS)
    table = source.read(offset, size_bytes)
    try:
        return _read_entries(table, count, source)
    except (struct.error, IndexError) as error:
        raise malformed("The archive's central directory is broken.") from error


def _locate(source: ByteSource) -> tuple[int, int, int]:
    tail_start = max(0, source.size_bytes - _LONGEST_COMMENT_BYTES)
    tail = source.read(tail_start, _LONGEST_COMMENT_BYTES)
    at = tail.rfind(b"PK\5\6", 0, len(tail) - zips.END_RECORD.size + 4)
    if at < 0:
        raise DamageError(NO_DIRECTORY)
    _, disk, first_disk, here, count, size, offset, _ = zips.END_RECORD.unpack_from(tail, at)
    end = tail_start + at
    locator = source.read(max(0, end - zips.END_LOCATOR_64.size), zips.END_LOCATOR_64.size)
    if locator.startswith(b"PK\6\7"):
        _, _, end, disks = zips.END_LOCATOR_64.unpack(locator)
        wide = source.read(end, zips.END_RECORD_64.size).ljust(zips.END_RECORD_64.size)
        mark, length, _, _, disk, first_disk, here, count, size, offset = zips.END_RECORD_64.unpack(
            wide
        )
        if mark != b"PK\6\6" or disks != 1 or length < zips.END_RECORD_64.size - 12:
            raise malformed("The archive's zip64 end record is broken.")
    too_small = size < count * zips.CENTRAL_ENTRY.size
    if disk or first_disk or here != count or too_small or offset + size > end:
        raise malformed("The archive's end record is broken.")
    return count, size, offset


def _read_entries(table: bytes, count: int, source: ByteSource) -> Archive:
    archive, position = Archive(), 0
    entry_bytes, file_bytes = zips.CENTRAL_ENTRY.size, source.size_bytes
    for _ in range(count):
        (
            mark,
            flags,
            method,
            crc,
            stored_bytes,
            size_bytes,
            name_bytes,
            extra_bytes,
            comment_bytes,
            disk,
            attributes,
            offset,
        ) = _ENTRY_FIELDS(table, position)
        position += entry_bytes + name_bytes
        raw_name = table[position - name_bytes : position]
        name = zips.decode_name(raw_name)
        if extra_bytes and zips.OVERFLOW_32 in (size_bytes, stored_bytes, offset):
            wide = zips.wide_fields(table[position : position + extra_bytes])
            size_bytes, stored_bytes, offset = (
                wide.pop(0) if value == zips.OVERFLOW_32 else value
                for value in (size_bytes, stored_bytes, offset)
            )
        if name[-1:] != "/":
            unusable = disk or flags & _ENCRYPTED_OR_PATCHED or attributes & _FOLDER_ATTRIBUTE
            if mark != b"PK\1\2" or unusable or offset + stored_bytes > file_bytes:
                raise malformed("The entry of record {record} is broken or encrypted.", record=name)
            data: ByteSource = Payload(source, offset, raw_name, stored_bytes)
            if method != zips.STORED or size_bytes != stored_bytes:
                data = zips.expanded(data, method, size_bytes, name)
            archive.add(Record(name, data, crc, offset, method == zips.DEFLATED))
        position += extra_bytes + comment_bytes
    if position != len(table):
        raise malformed("The archive's central directory has the wrong length.")
    return archive
