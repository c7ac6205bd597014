"""GGUF, the format of llama.cpp."""

import struct
from collections.abc import Iterable
from math import prod
from typing import Any, NamedTuple

from checkpoint_doctor.core import limits
from checkpoint_doctor.core.defects import DamageError, Fault, malformed, over_limit
from checkpoint_doctor.core.dtypes import DTYPES, Kind, foreign
from checkpoint_doctor.core.findings import Severity
from checkpoint_doctor.core.index import Form, Storage, whole_view
from checkpoint_doctor.core.layout import Dims
from checkpoint_doctor.core.listing import Listing
from checkpoint_doctor.core.source import ByteSource, Window
from checkpoint_doctor.core.text import count_text, is_unicode, shorten
from checkpoint_doctor.files.reader import Cursor
from checkpoint_doctor.formats.bounds import report_truncation
from checkpoint_doctor.formats.interface import Candidate, Format

_PLAIN = {
    0: "float32",
    1: "float16",
    24: "int8",
    25: "int16",
    26: "int32",
    27: "int64",
    28: "float64",
    30: "bfloat16",
}
# code: (name, elements in a block, bytes in a block)
BLOCKS = {
    2: ("Q4_0", 32, 18),
    3: ("Q4_1", 32, 20),
    6: ("Q5_0", 32, 22),
    7: ("Q5_1", 32, 24),
    8: ("Q8_0", 32, 34),
    # As llama.cpp has it; the table of the gguf package says 40 bytes.
    9: ("Q8_1", 32, 36),
    10: ("Q2_K", 256, 84),
    11: ("Q3_K", 256, 110),
    12: ("Q4_K", 256, 144),
    13: ("Q5_K", 256, 176),
    14: ("Q6_K", 256, 210),
    15: ("Q8_K", 256, 292),
    16: ("IQ2_XXS", 256, 66),
    17: ("IQ2_XS", 256, 74),
    18: ("IQ3_XXS", 256, 98),
    19: ("IQ1_S", 256, 50),
    20: ("IQ4_NL", 32, 18),
    21: ("IQ3_S", 256, 110),
    22: ("IQ2_S", 256, 82),
    23: ("IQ4_XS", 256, 136),
    29: ("IQ1_M", 256, 56),
    34: ("TQ1_0", 256, 54),
    35: ("TQ2_0", 256, 66),
    39: ("MXFP4", 32, 17),
    40: ("NVFP4", 64, 36),
    41: ("Q1_0", 128, 18),
}
_KNOWN = {*_PLAIN, *BLOCKS}
_SCALARS = dict(zip((0, 1, 2, 3, 4, 5, 6, 7, 10, 11, 12), "BbHhIif?Qqd", strict=True))
_UINT32, _STRING, _ARRAY = 4, 8, 9
_DEFAULT_ALIGNMENT = 32
_DEEPEST_ARRAY = 8
_LONGEST_NAME_BYTES = 63
_MOST_DIMENSIONS = 4
_CONVERT_AGAIN = "Convert the model again, with llama.cpp's own converter."


class _Entry(NamedTuple):
    name: str
    shape: Dims
    code: int
    offset: int


class _BigEndianCursor(Cursor):
    def unpack(self, fields: str) -> tuple[Any, ...]:
        return super().unpack(fields.replace("<", ">"))


def read(candidate: Candidate) -> Listing | None:
    if not candidate.head.startswith(b"GGUF"):
        return None
    big_endian = candidate.head[4:7] == bytes(3)
    cursor = (_BigEndianCursor if big_endian else Cursor)(candidate.source, 4)
    listing = Listing(GGUF.name)
    version, tensor_count, pair_count = cursor.unpack("<IQQ")
    if version not in (2, 3):
        raise malformed("GGUF version {version} is not read; 2 and 3 are.", version=version)
    if max(tensor_count, pair_count) > limits.TENSORS:
        raise over_limit("The number of tensors or metadata entries", limits.TENSORS)
    alignment = _read_metadata(listing, cursor, pair_count)
    entries = [_entry(cursor) for _ in range(tensor_count)]
    _check_entries(listing, entries)
    _place_tensors(listing, entries, cursor, alignment)
    for storage in listing.storages if big_endian else ():
        storage.big_endian = storage.dtype.kind is not Kind.FOREIGN
    if (parts := listing.metadata.get("split.count", "1")) not in ("0", "1"):
        listing.notes.append(f"This is one of {parts} parts; the others' values were not read.")
    return listing


class RawHeader(NamedTuple):
    # As `struct` spells it.
    order: str
    alignment: int
    pairs: dict[str, bytes]
    # Each tensor's entry, without the offset that ends it.
    entries: list[bytes]


def raw_header(source: ByteSource) -> RawHeader:
    """Cut up the header of a file that `read` has accepted."""
    order = ">" if source.read(4, 3) == bytes(3) else "<"
    cursor = (_BigEndianCursor if order == ">" else Cursor)(source, 4)
    _, tensor_count, pair_count = cursor.unpack("<IQQ")
    alignment, pairs, entries = _DEFAULT_ALIGNMENT, {}, []
    for _ in range(pair_count):
        start, key = cursor.position, _name(cursor)
        value = _value(cursor, cursor.unpack("<I")[0])
        alignment = int(value) if key == "general.alignment" else alignment
        pairs[key] = source.read(start, cursor.position - start)
    for _ in range(tensor_count):
        start = cursor.position
        _entry(cursor)
        entries.append(source.read(start, cursor.position - start - 8))
    return RawHeader(order, alignment, pairs, entries)


def _refuse(listing: Listing, cause: str, keys: Iterable[str] = (), **measured: Any) -> None:
    """Report what llama.cpp refuses although every value can be read."""
    template = cause + ", so llama.cpp refuses the file."
    listing.report(Fault.MALFORMED, template, _CONVERT_AGAIN, keys, None, **measured)


def _read_metadata(listing: Listing, cursor: Cursor, pair_count: int) -> int:
    """Return the alignment of the tensors."""
    problems: dict[str, list[str]] = {}
    for _ in range(pair_count):
        key, (kind,) = _name(cursor), cursor.unpack("<I")
        start = cursor.position
        if key in listing.metadata:
            problems.setdefault("The metadata repeats the key {fields}", []).append(key)
        if kind == _ARRAY and cursor.unpack("<I") == (_ARRAY,):
            problems.setdefault("The metadata has an array of arrays in {fields}", []).append(key)
        if key == "general.alignment" and kind != _UINT32:
            problems.setdefault("{fields} is not a uint32", []).append(key)
        cursor.position = start
        listing.metadata[key] = shorten(_value(cursor, kind), 200)
    for problem, keys in problems.items():
        _refuse(listing, problem, fields=keys)
    stated = listing.metadata.get("general.alignment", str(_DEFAULT_ALIGNMENT))
    if not stated.isdecimal() or not int(stated):
        raise malformed("general.alignment is not a positive number.")
    if int(stated).bit_count() != 1:
        _refuse(listing, "An alignment of {alignment} is not a power of two", alignment=int(stated))
    return int(stated)


def _broken_at(cursor: Cursor) -> DamageError:
    template = "A name or a type in the header is invalid, near byte {offset_bytes:,}."
    return malformed(template, offset_bytes=cursor.position)


def _name(cursor: Cursor) -> str:
    name = _string(cursor).decode("utf-8", "surrogateescape")
    if not name or "\0" in name or not is_unicode(name):
        raise _broken_at(cursor)
    return name


def _string(cursor: Cursor) -> bytes:
    (length,) = cursor.unpack("<Q")
    if cursor.position + min(length, cursor.remaining) > limits.HEADER_BYTES:
        raise over_limit("The size of the header in bytes", limits.HEADER_BYTES)
    return cursor.take(length)


def _value(cursor: Cursor, kind: int, depth: int = 0) -> str:
    if kind == _STRING:
        return _string(cursor).decode("utf-8", "replace")
    if kind in _SCALARS:
        return str(cursor.unpack(f"<{_SCALARS[kind]}")[0])
    if kind != _ARRAY or depth > _DEEPEST_ARRAY or cursor.position > limits.HEADER_BYTES:
        raise _broken_at(cursor)
    kind, count = cursor.unpack("<IQ")
    if kind in _SCALARS:
        cursor.position += count * struct.calcsize(_SCALARS[kind])
        cursor.take(0)
    elif kind in (_STRING, _ARRAY):
        for _ in range(count):
            _value(cursor, kind, depth + 1)
    else:
        raise _broken_at(cursor)
    return f"<{count_text(count, 'item')}>"


def _entry(cursor: Cursor) -> _Entry:
    name, (rank,) = _name(cursor), cursor.unpack("<I")
    if rank > limits.RANK:
        raise over_limit("A tensor's number of dimensions", limits.RANK)
    *sizes, code, offset = cursor.unpack(f"<{rank}QIQ")
    # GGUF lists the fastest dimension first.
    return _Entry(name, tuple(reversed(sizes)), code, offset)


def _check_entries(listing: Listing, entries: list[_Entry]) -> None:
    if long := [e.name for e in entries if len(e.name.encode()) > _LONGEST_NAME_BYTES]:
        _refuse(listing, "A name is longer than {limit} bytes", long, limit=_LONGEST_NAME_BYTES)
    if deep := [e.name for e in entries if len(e.shape) > _MOST_DIMENSIONS]:
        _refuse(listing, "A tensor has more than {limit} dimensions", deep, limit=_MOST_DIMENSIONS)
    if hollow := [e.name for e in entries if 0 in e.shape[:-1]]:
        _refuse(listing, "A tensor has no rows", hollow)
    if ragged := [
        e.name for e in entries if e.code in BLOCKS and prod(e.shape[-1:]) % BLOCKS[e.code][1]
    ]:
        _refuse(listing, "A quantized tensor's rows are not a whole number of blocks", ragged)
    if unknown := [e for e in entries if e.code not in _KNOWN]:
        codes = sorted({entry.code for entry in unknown})
        template = "Tensors are of the unknown type {codes}, so their sizes were not checked."
        hint = "Open the file with the program that wrote it, or quantize the model again."
        keys = (entry.name for entry in unknown)
        listing.report(Fault.MALFORMED, template, hint, keys, None, Severity.WARNING, codes=codes)


def _place_tensors(listing: Listing, entries: list[_Entry], cursor: Cursor, alignment: int) -> None:
    start = cursor.position + -cursor.position % alignment
    ranges = []
    for name, shape, code, offset in entries:
        if code in _PLAIN:
            dtype, form = DTYPES[_PLAIN[code]], Form.DENSE
            size_bytes = prod(shape) * dtype.size_bytes
        else:
            label, elements, block_bytes = BLOCKS.get(code, (f"type {code}", 1, 0))
            dtype, form = foreign(label), Form.FOREIGN
            size_bytes = prod(shape) // elements * block_bytes
        storage = Storage(
            name, size_bytes, dtype, Window(cursor.source, start + offset, size_bytes)
        )
        listing.add(name, whole_view(storage, shape, dtype), form)
        ranges.append((offset, offset + size_bytes, name))
    end, misplaced, seen = 0, [], set()
    for begin, stop, name in sorted(ranges):
        if begin < end or begin % alignment or name in seen:
            misplaced.append(name)
        seen.add(name)
        end = max(end, stop)
    if misplaced:
        template = "Tensors overlap, repeat a name or are not aligned. llama.cpp refuses the file."
        listing.report(Fault.MALFORMED, template, keys=misplaced)
    elif all(entry.code in _KNOWN for entry in entries):
        _check_for_gaps(listing, ranges, alignment)
    if end and start + end > cursor.source.size_bytes:
        missing_bytes = start + end - cursor.source.size_bytes
        report_truncation(listing, missing_bytes, "data is not within the file bounds")


def _check_for_gaps(listing: Listing, ranges: list[tuple[int, int, str]], alignment: int) -> None:
    """llama.cpp wants each tensor right after the one that is listed before it."""
    expected = 0
    for begin, stop, name in ranges:
        if begin != expected:
            # A gap may be harmless padding, or a damaged offset or shape.
            cause = "A tensor is at offset {offset:,} rather than {expected_offset:,}"
            _refuse(listing, cause, [name], offset=begin, expected_offset=expected)
            return
        expected = stop + -stop % alignment


GGUF = Format(name="gguf", suffixes=(".gguf",), loader="llama.cpp", gives="other", read=read)
