"""TorchSharp's own format. It has no mark, so a file is one only if it parses to its very end."""

from math import prod

from checkpoint_doctor.core import limits
from checkpoint_doctor.core.defects import DamageError
from checkpoint_doctor.core.dtypes import DTYPES, Kind
from checkpoint_doctor.core.index import Checkpoint, Form, Storage, Tensor, whole_view
from checkpoint_doctor.core.listing import Listing
from checkpoint_doctor.core.source import Window
from checkpoint_doctor.files.reader import Cursor
from checkpoint_doctor.formats.bounds import report_truncation
from checkpoint_doctor.formats.interface import Blueprint, Candidate, Format

_NAMES = (
    "uint8 int8 int16 int32 int64 float16 float32 float64 - complex64 complex128 bool qint8 quint8 "
    "qint32 bfloat16"
)
_DTYPES = {code: DTYPES[name] for code, name in enumerate(_NAMES.split()) if name in DTYPES}
_CODES = {dtype: code for code, dtype in _DTYPES.items()}
_LONGEST_NAME_BYTES = 4096
_PARSE_ERRORS = (DamageError, ValueError, KeyError)


def take_number(cursor: Cursor, largest: int = limits.INT64_MAX) -> int:
    """Read an unsigned LEB128 number."""
    value = 0
    for shift in range(0, 70, 7):
        (byte,) = cursor.take(1)
        value |= (byte & 0x7F) << shift
        if byte < 0x80 and value <= largest:
            return value
        if byte < 0x80:
            break
    raise ValueError("a number is too large")


def number_bytes(value: int) -> bytes:
    out = bytearray()
    while value >= 0x80:
        out.append(value & 0x7F | 0x80)
        value >>= 7
    return bytes([*out, value])


def take_tensor(cursor: Cursor, listing: Listing, name: str) -> Tensor:
    dtype = _DTYPES[take_number(cursor)]
    shape = tuple(take_number(cursor) for _ in range(take_number(cursor, limits.RANK)))
    size_bytes = prod(shape) * dtype.size_bytes
    storage = Storage(name, size_bytes, dtype, Window(cursor.source, cursor.position, size_bytes))
    cursor.position += size_bytes
    # The format has no place for a quantized tensor's scale.
    form = Form.FOREIGN if dtype.kind is Kind.CODED else Form.DENSE
    return listing.add(name, whole_view(storage, shape, dtype), form)


def _read_module(cursor: Cursor) -> Listing | None:
    listing, count = Listing(TORCHSHARP.name), 0
    try:
        count = take_number(cursor, limits.TENSORS)
        for _ in range(count):
            name = cursor.take(take_number(cursor, _LONGEST_NAME_BYTES)).decode()
            if not name or not name.isprintable():
                return None
            take_tensor(cursor, listing, name)
    except DamageError:
        pass
    except _PARSE_ERRORS:
        return None
    unnamed = count - len(listing.tensors)
    if count and not unnamed and cursor.remaining == 0:
        return listing
    # Other files could parse this far by chance, but not with names like a module's.
    named_like_weights = any(t.name.endswith(("weight", "bias")) for t in listing.tensors)
    if not named_like_weights or not (unnamed or cursor.remaining < 0):
        return None
    report_truncation(
        listing, max(1, -cursor.remaining), "Unable to read beyond the end of the stream"
    )
    if unnamed:
        listing.notes.append(f"{unnamed:,} more tensors are lost with their names and sizes.")
    return listing


def _read_lone_tensor(cursor: Cursor) -> Listing | None:
    listing = Listing(TORCHSHARP.name)
    try:
        take_tensor(cursor, listing, "").group = None
    except _PARSE_ERRORS:
        return None
    listing.groups.clear()
    return listing if cursor.remaining == 0 else None


def read(candidate: Candidate) -> Listing | None:
    if not any(candidate.head):
        return None
    return _read_module(Cursor(candidate.source)) or _read_lone_tensor(Cursor(candidate.source))


def append_tensor(blueprint: Blueprint, tensor: Tensor) -> None:
    view = tensor.view
    blueprint.append(
        b"".join(map(number_bytes, (_CODES[view.dtype], len(view.shape), *view.shape)))
    )
    blueprint.append(next(tensor.storages()))


def write(checkpoint: Checkpoint) -> Blueprint:
    blueprint = Blueprint()
    lone = [tensor.key for tensor in checkpoint.tensors] == [""]
    blueprint.append(b"" if lone else number_bytes(len(checkpoint.tensors)))
    for tensor in checkpoint.tensors:
        name = tensor.name.encode()
        blueprint.append(b"" if lone else number_bytes(len(name)) + name)
        append_tensor(blueprint, tensor)
    return blueprint


TORCHSHARP = Format(
    name="torchsharp",
    to="torchsharp",
    loader="Module.load or Tensor.Load in TorchSharp",
    gives="other",
    described_as="in TorchSharp's own format",
    read=read,
    write=write,
    holds=_CODES.__contains__,
    holds_name=lambda name: name.isprintable() and len(name.encode()) <= _LONGEST_NAME_BYTES,
    holds_bare_tensor=True,
    for_optimizers="torchsharp-optimizer",
)
