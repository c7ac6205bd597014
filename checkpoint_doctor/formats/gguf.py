"""GGUF, the format of llama.cpp."""

import struct
from math import prod
from typing import Any

from checkpoint_doctor.core import limits
from checkpoint_doctor.core.defects import Defect, Fault, malformed, over_limit
from checkpoint_doctor.core.dtypes import DTYPES, Kind, foreign
from checkpoint_doctor.core.index import Checkpoint, Form, Storage, whole_view
from checkpoint_doctor.core.layout import Dims
from checkpoint_doctor.core.source import Window
from checkpoint_doctor.core.text import count_text, list_text, shorten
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
_STRING, _ARRAY = 8, 9
_DEFAULT_ALIGNMENT = 32
_DEEPEST_ARRAY = 8


class _BigEndianCursor(Cursor):
    def unpack(self, fields: str) -> tuple[Any, ...]:
        return super().unpack(fields.replace("<", ">"))


def read(candidate: Candidate) -> Checkpoint | None:
    if not candidate.head.startswith(b"GGUF"):
        return None
    big_endian = candidate.head[4:7] == bytes(3)
    cursor = (_BigEndianCursor if big_endian else Cursor)(candidate.source, 4)
    checkpoint = Checkpoint(GGUF.name)
    version, tensor_count, pair_count = cursor.unpack("<IQQ")
    if version not in (2, 3):
        raise malformed(f"GGUF version {version} is not read; versions 2 and 3 are.")
    if max(tensor_count, pair_count) > limits.TENSORS:
        raise over_limit("The number of tensors or metadata entries", limits.TENSORS)
    for _ in range(pair_count):
        key = _string(cursor)
        checkpoint.metadata[key] = shorten(_value(cursor, cursor.unpack("<I")[0]), 200)
    entries = [_entry(cursor) for _ in range(tensor_count)]
    stated = checkpoint.metadata.get("general.alignment", str(_DEFAULT_ALIGNMENT))
    if not stated.isdecimal() or not int(stated):
        raise malformed("general.alignment is no positive number.")
    _place_tensors(checkpoint, entries, cursor, int(stated))
    for storage in checkpoint.storages if big_endian else ():
        storage.big_endian = storage.dtype.kind is not Kind.FOREIGN
    if unknown := {str(code) for _, _, code, _ in entries if code not in _KNOWN}:
        names = list_text(sorted(unknown))
        checkpoint.notes.append(f"Tensors of type {names} have an unknown size, and may be cut.")
    if (parts := checkpoint.metadata.get("split.count", "1")) not in ("0", "1"):
        checkpoint.notes.append(f"This is one of {parts} parts; the others were not looked for.")
    return checkpoint


def _string(cursor: Cursor) -> str:
    (length,) = cursor.unpack("<Q")
    if cursor.position + min(length, cursor.remaining) > limits.HEADER_BYTES:
        raise over_limit("The size of the header in bytes", limits.HEADER_BYTES)
    return cursor.take(length).decode("utf-8", "replace")


def _value(cursor: Cursor, kind: int, depth: int = 0) -> str:
    if kind == _STRING:
        return _string(cursor)
    if kind in _SCALARS:
        return str(cursor.unpack(f"<{_SCALARS[kind]}")[0])
    if kind != _ARRAY or depth > _DEEPEST_ARRAY or cursor.position > limits.HEADER_BYTES:
        raise malformed(f"The metadata is broken near byte {cursor.position:,}.")
    kind, count = cursor.unpack("<IQ")
    if kind in _SCALARS:
        cursor.position += count * struct.calcsize(_SCALARS[kind])
        cursor.take(0)
    else:
        for _ in range(count):
            _value(cursor, kind, depth + 1)
    return f"<{count_text(count, 'item')}>"


def _entry(cursor: Cursor) -> tuple[str, Dims, int, int]:
    name, (rank,) = _string(cursor), cursor.unpack("<I")
    if rank > limits.RANK:
        raise over_limit("A tensor's number of dimensions", limits.RANK)
    *sizes, code, offset = cursor.unpack(f"<{rank}QIQ")
    # GGUF lists the fastest dimension first.
    return name, tuple(reversed(sizes)), code, offset


def _place_tensors(
    checkpoint: Checkpoint,
    entries: list[tuple[str, Dims, int, int]],
    cursor: Cursor,
    alignment: int,
) -> None:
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
        checkpoint.add(name, whole_view(storage, shape, dtype), form)
        ranges.append((offset, offset + size_bytes, name))
    end, misplaced, seen = 0, [], set()
    for begin, stop, name in sorted(ranges):
        if begin < end or begin % alignment or name in seen:
            misplaced.append(name)
        seen.add(name)
        end = max(end, stop)
    if misplaced:
        message = (
            "Tensors overlap, repeat a name or are not aligned, so llama.cpp refuses the file."
        )
        checkpoint.defects.append(Defect(Fault.MALFORMED, message, keys=tuple(misplaced)))
    if end and start + end > cursor.source.size_bytes:
        missing_bytes = start + end - cursor.source.size_bytes
        report_truncation(checkpoint, missing_bytes, "data is not within the file bounds")


GGUF = Format(name="gguf", loader="llama.cpp", read=read)
