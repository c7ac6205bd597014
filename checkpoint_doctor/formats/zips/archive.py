"""The records of an archive, however they were found."""

import re
import struct
from dataclasses import dataclass, field

from zlib_ng.zlib_ng import crc32

from checkpoint_doctor.core import limits
from checkpoint_doctor.core.defects import Defect, Fault, damage, malformed, over_limit
from checkpoint_doctor.core.index import Storage
from checkpoint_doctor.core.source import ByteSource
from checkpoint_doctor.files.inflate import Inflated

LOCAL_HEADER = struct.Struct("<4sHHHHHIIIHH")
CENTRAL_ENTRY = struct.Struct("<4sHHHHHHIIIHHHHHII")
END_RECORD = struct.Struct("<4sHHHHIIH")
END_RECORD_64 = struct.Struct("<4sQHHIIQQQQ")
END_LOCATOR_64 = struct.Struct("<4sIQI")
DESCRIPTOR_MARK = b"PK\7\x08"
STORED, DEFLATED = 0, 8
HAS_DESCRIPTOR, UTF8_NAME = 0x8, 0x800
OVERFLOW_32 = 0xFFFFFFFF

_BLOCK_BYTES = 1 << 22


class Payload(ByteSource):
    """A record's stored bytes. Its local header is read, and checked, only on first use."""

    __slots__ = ("_file", "_header_offset", "_name", "_start", "size_bytes")

    def __init__(self, file: ByteSource, header_offset: int, name: bytes, size_bytes: int) -> None:
        self._file = file
        self._header_offset = header_offset
        self._name = name
        self._start = 0
        self.size_bytes = size_bytes

    def base(self) -> tuple[ByteSource, int]:
        self._start = self._start or self._find_start()
        source, start = self._file.base()
        return source, start + self._start

    def read_into(self, offset: int, buffer: memoryview) -> None:
        source, start = self.base()
        source.read_into(start + offset, buffer)

    def _find_start(self) -> int:
        header = self._file.read(self._header_offset, LOCAL_HEADER.size + len(self._name))
        if header.startswith(b"PK\3\4") and header[LOCAL_HEADER.size :] == self._name:
            name_bytes, extra_bytes = LOCAL_HEADER.unpack_from(header)[-2:]
            start: int = self._header_offset + len(header) + extra_bytes
            if name_bytes == len(self._name) and start + self.size_bytes <= self._file.size_bytes:
                return start
        name = self._name.decode("utf-8", "replace")
        raise malformed("The header of record {record} disagrees with the directory.", record=name)


@dataclass(slots=True)
class Record:
    """One file in an archive. `data` is its content, decompressed."""

    name: str
    data: ByteSource
    crc: int | None = None
    header_offset: int = 0
    deflated: bool = False

    def as_storage(self) -> Storage:
        return Storage(self.name, self.data.size_bytes, data=self.data, crc=self.crc, pinned=True)

    def verify(self, limit_bytes: int) -> ByteSource:
        """Return a record that describes the others, once it is known to be whole."""
        if self.data.size_bytes > limit_bytes:
            raise over_limit("The size of record {record} in bytes", limit_bytes, record=self.name)
        if self.crc not in (None, crc_of(self.data)):
            template = "Record {record}, which describes the tensors, fails its checksum."
            raise damage(Fault.CHECKSUM, template, record=self.name)
        return self.data


@dataclass(slots=True)
class Archive:
    """The records of a zip by name, and what was amiss in finding them."""

    records: dict[str, Record] = field(default_factory=dict)
    # Why the directory could not be used, if the records were found by walking the file.
    lost_directory: Defect | None = None
    # The record in which the walk had to stop.
    cut_record: str | None = None
    # The size of the file without a tail of zeros, which a download may have reserved.
    filled_bytes: int = 0
    # What follows the archive's own end, as after a second save to one open file.
    surplus_bytes: int = 0
    checksums: bool = True
    unzipped: bool = False
    _names: str | None = None

    def add(self, record: Record) -> None:
        if record.name in self.records:
            raise malformed("The archive has two records named {record}.", record=record.name)
        self.records[record.name] = record

    def _joined_names(self) -> str:
        """One search through all names is much quicker than a test of each."""
        if self._names is None:
            self._names = "\0".join(["", *self.records, self.cut_record or "", ""])
        return self._names

    def has_name_starting(self, start: str) -> bool:
        return f"\0{start}" in self._joined_names()

    def folder_of(self, name: str) -> str | None:
        """Return the shallowest folder, with its slash, that holds a record of this name."""
        names = self._joined_names()
        found = [
            names[names.rfind("\0", 0, ending.start()) + 1 : ending.start()]
            for ending in re.finditer(f"{re.escape(name)}\0", names)
            if names[ending.start() - 1] in "/\0"
        ]
        return min(found, key=lambda folder: folder.count("/"), default=None)

    def drop_absent_checksums(self) -> None:
        """`set_crc32_options(False)` writes a zero for every checksum."""
        if not any(record.crc for record in self.records.values()):
            self.checksums = False
            for record in self.records.values():
                record.crc = None


def crc_of(source: ByteSource) -> int:
    crc = 0
    for block in source.blocks(_BLOCK_BYTES):
        crc = crc32(block, crc)
    return crc


def expanded(stored: ByteSource, method: int, size_bytes: int, name: str) -> ByteSource:
    if method == DEFLATED:
        limit = limits.decompressed_bytes(stored.size_bytes)
        if size_bytes > limit:
            raise over_limit("The decompressed size of {record} in bytes", limit, record=name)
        return Inflated(stored, size_bytes, name)
    if method != STORED:
        template = "Record {record} uses compression method {method}, which torch cannot read."
        raise malformed(template, record=name, method=method)
    if size_bytes != stored.size_bytes:
        raise malformed("Record {record} is given two different sizes.", record=name)
    return stored


def wide_fields(extra: bytes) -> list[int]:
    """Return the 64-bit sizes and offset from a zip64 extra field."""
    position = 0
    while position + 4 <= len(extra):
        kind, size = struct.unpack_from("<HH", extra, position)
        body = extra[position + 4 : position + 4 + size]
        if kind == 1:
            return list(struct.unpack_from(f"<{len(body) // 8}Q", body))
        position += 4 + size
    return []


def decode_name(name: bytes) -> str:
    return name.decode("utf-8", "surrogateescape")
