"""Finds records from the front of an archive that lost its directory."""

import struct

from checkpoint_doctor.core import limits
from checkpoint_doctor.core.defects import DamageError, Fault
from checkpoint_doctor.core.source import ByteSource, Window
from checkpoint_doctor.formats.zips import archive as zips
from checkpoint_doctor.formats.zips.archive import Archive, Record

_LONGEST_DESCRIPTOR_BYTES = 24


def walk_records(source: ByteSource) -> tuple[Archive, int]:
    """Collect every record that is there to its last byte, and say where the last one ends."""
    archive, position = Archive(), 0
    while len(archive.records) < 2 * limits.TENSORS:
        header = source.read(position, zips.LOCAL_HEADER.size)
        if len(header) < zips.LOCAL_HEADER.size or not header.startswith(b"PK\3\4"):
            break
        _, _, flags, method, _, _, crc, stored, size, name_bytes, extra_bytes = (
            zips.LOCAL_HEADER.unpack(header)
        )
        rest = source.read(position + len(header), name_bytes + extra_bytes)
        name = archive.cut_record = zips.decode_name(rest[:name_bytes])
        start = position + len(header) + name_bytes + extra_bytes
        wide = zips.wide_fields(rest[name_bytes:])
        if flags & zips.HAS_DESCRIPTOR:
            found = _find_descriptor(source, start, wide=bool(wide))
            if found is None:
                break
            crc, stored, size, end = found
        else:
            if zips.OVERFLOW_32 in (size, stored) and len(wide) >= 2:
                size, stored = wide[:2]
            end = start + stored
        if end > source.size_bytes:
            break
        try:
            data = zips.expanded(Window(source, start, stored), method, size, name)
            if not name.endswith("/"):
                archive.add(Record(name, data, crc, position, method == zips.DEFLATED))
        except DamageError as error:
            if error.defect.fault is Fault.OVER_LIMIT:
                raise
            break
        archive.cut_record, position = None, end
    return archive, position


def _find_descriptor(
    source: ByteSource, start: int, wide: bool
) -> tuple[int, int, int, int] | None:
    """Find the descriptor that states its own distance from `start`; data rarely does by chance."""
    fields = struct.Struct("<4sIQQ" if wide else "<4sIII")
    position, block_bytes = start, 1 << 10
    while position < source.size_bytes:
        block = source.read(position, block_bytes + _LONGEST_DESCRIPTOR_BYTES)
        at = block.find(zips.DESCRIPTOR_MARK)
        while 0 <= at <= len(block) - fields.size:
            _, crc, stored, size = fields.unpack_from(block, at)
            if stored == position + at - start:
                return crc, stored, size, position + at + fields.size
            at = block.find(zips.DESCRIPTOR_MARK, at + 1)
        position += block_bytes
        block_bytes = min(4 * block_bytes, 1 << 22)
    return None
