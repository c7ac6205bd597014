"""torch's own zip layout, byte for byte.

A loader may compute where storages lie instead of looking them up, and any other layout then
gives wrong values without a word.
"""

import struct
from collections.abc import Iterator, Mapping

from zlib_ng.zlib_ng import crc32, crc32_combine

from checkpoint_doctor.core.index import Storage
from checkpoint_doctor.core.source import ByteSource, MemoryBytes
from checkpoint_doctor.formats.interface import Blueprint, Crcs
from checkpoint_doctor.formats.zips import archive as zips

ALIGNMENT = 64
_MADE_BY, _NEEDED = 0x031E, 45
# With the tag and the length of the field that pads it.
_FIXED_HEADER_BYTES = zips.LOCAL_HEADER.size + 4


def literal(data: bytes | ByteSource) -> Storage:
    source = MemoryBytes(data) if isinstance(data, bytes) else data
    return Storage("", source.size_bytes, data=source)


def record_end(offset: int, name: bytes, size_bytes: int, alignment: int) -> int:
    """Return where torch expects the next record to begin."""
    start = offset + _FIXED_HEADER_BYTES + len(name)
    wide = size_bytes >= zips.OVERFLOW_32 or offset >= zips.OVERFLOW_32
    if wide:
        start += len(_wide_extra(size_bytes, 0, offset))
    start += -start % alignment
    return start + size_bytes + (0 if not size_bytes else 24 if wide else 16)


def zip_blueprint(
    records: Mapping[str, Storage], prefixes: Mapping[str, bytes] | None = None
) -> Blueprint:
    """Lay out records in order. A record's content is its prefix, if any, then its storage."""
    blueprint = Blueprint()
    entries = []
    directory_bytes = 0
    for text, storage in records.items():
        name, offset = text.encode("utf-8", "surrogateescape"), blueprint.size_bytes
        prefix = prefixes[text] if prefixes else b""
        size = len(prefix) + storage.size_bytes
        blueprint.append(_local_header(offset, name, size) + prefix)
        blueprint.append(storage)
        entries.append((name, crc32(prefix), storage, size, offset, blueprint.size_bytes))
        blueprint.size_bytes += len(_descriptor(0, size, offset))
        directory_bytes += zips.CENTRAL_ENTRY.size + len(name) + len(_wide_extra(size, 0, offset))
    directory_offset = blueprint.size_bytes
    end = _end(len(entries), directory_bytes, directory_offset)
    blueprint.size_bytes += directory_bytes + len(end)

    def trailers(crcs: Crcs) -> Iterator[tuple[int, bytes]]:
        directory = bytearray()
        for name, prefix_crc, storage, size, offset, payload_end in entries:
            crc = crc32_combine(prefix_crc, crcs[storage], storage.size_bytes)
            yield payload_end, _descriptor(crc, size, offset)
            directory += _central_entry(name, crc, size, offset)
        yield directory_offset, bytes(directory + end)

    blueprint.trailers = trailers
    return blueprint


def _flags(size_bytes: int) -> int:
    return zips.UTF8_NAME | (zips.HAS_DESCRIPTOR if size_bytes else 0)


def _wide_extra(size_bytes: int, stored_bytes: int, offset: int) -> bytes:
    values = [size_bytes, stored_bytes] if size_bytes >= zips.OVERFLOW_32 else []
    values += [offset] if offset >= zips.OVERFLOW_32 else []
    return struct.pack(f"<HH{len(values)}Q", 1, 8 * len(values), *values) if values else b""


def _local_header(offset: int, name: bytes, size_bytes: int) -> bytes:
    extra = _wide_extra(size_bytes, 0, offset)
    padding = -(offset + _FIXED_HEADER_BYTES + len(name) + len(extra)) % ALIGNMENT
    extra += b"FB" + struct.pack("<H", padding) + b"Z" * padding
    fields = (0, _flags(size_bytes), 0, 0, 0, 0, 0, 0, len(name), len(extra))
    return zips.LOCAL_HEADER.pack(b"PK\3\4", *fields) + name + extra


def _descriptor(crc: int, size_bytes: int, offset: int) -> bytes:
    if not size_bytes:
        return b""
    fields = "<4sIQQ" if max(size_bytes, offset) >= zips.OVERFLOW_32 else "<4sIII"
    return struct.pack(fields, zips.DESCRIPTOR_MARK, crc, size_bytes, size_bytes)


def _central_entry(name: bytes, crc: int, size_bytes: int, offset: int) -> bytes:
    extra = _wide_extra(size_bytes, size_bytes, offset)
    size = min(size_bytes, zips.OVERFLOW_32)
    fields = (0, 0, _flags(size_bytes), 0, 0, 0, crc, size, size, len(name), len(extra), 0, 0, 0, 0)
    return zips.CENTRAL_ENTRY.pack(b"PK\1\2", *fields, min(offset, zips.OVERFLOW_32)) + name + extra


def _end(count: int, size_bytes: int, offset: int) -> bytes:
    wide = (zips.END_RECORD_64.size - 12, _MADE_BY, _NEEDED, 0, 0, count, count, size_bytes, offset)
    few, narrow_offset = min(count, 0xFFFF), min(offset, zips.OVERFLOW_32)
    return (
        zips.END_RECORD_64.pack(b"PK\6\6", *wide)
        + zips.END_LOCATOR_64.pack(b"PK\6\7", 0, offset + size_bytes, 1)
        + zips.END_RECORD.pack(b"PK\5\6", 0, 0, few, few, size_bytes, narrow_offset, 0)
    )
