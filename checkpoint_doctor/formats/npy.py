"""NumPy's .npy files."""

import ast
import re
import struct
from math import prod
from typing import Any

from checkpoint_doctor.core import layout
from checkpoint_doctor.core.defects import Fault, malformed, over_limit
from checkpoint_doctor.core.dtypes import DTYPES, DType, Kind, foreign
from checkpoint_doctor.core.errors import DoctorError
from checkpoint_doctor.core.findings import Severity
from checkpoint_doctor.core.index import Checkpoint, Form, PickleFacts, Storage, Tensor, View
from checkpoint_doctor.core.listing import Listing
from checkpoint_doctor.core.source import ByteSource, Window
from checkpoint_doctor.core.text import shorten
from checkpoint_doctor.files.reader import Cursor
from checkpoint_doctor.formats.bounds import report_truncation
from checkpoint_doctor.formats.interface import Blueprint, Candidate, Format
from checkpoint_doctor.formats.stated import SHAPE_ERRORS, stated_dims
from checkpoint_doctor.pickles.parse import parse

MAGIC = b"\x93NUMPY"
_LONGEST_HEADER_BYTES = 1 << 16
_TRUSTED_HEADER_CHARACTERS = 10_000
_DTYPES: dict[str, DType] = {
    "b1": DTYPES["bool"],
    **{f"i{size}": DTYPES[f"int{8 * size}"] for size in (1, 2, 4, 8)},
    **{f"u{size}": DTYPES[f"uint{8 * size}"] for size in (1, 2, 4, 8)},
    **{f"f{size}": DTYPES[f"float{8 * size}"] for size in (2, 4, 8)},
    **{f"c{size}": DTYPES[f"complex{8 * size}"] for size in (8, 16)},
}
_CODES = {dtype: code for code, dtype in _DTYPES.items()}
_OBJECT = foreign("object")
# The types that only NumPy has, as they are met.
_numpy_only_types = {_OBJECT}


class Header(bytes):
    """An array's header as it was read, which is all that a type foreign to torch needs."""


def read_array(listing: Listing, name: str, source: ByteSource) -> Tensor:
    cursor = Cursor(source)
    magic, major, minor = cursor.unpack("<6sBB")
    if magic != MAGIC or major not in (1, 2, 3) or minor:
        raise malformed("Version {major}.{minor} is unknown.", name, major=major, minor=minor)
    (length,) = cursor.unpack("<H" if major == 1 else "<I")
    if length > _LONGEST_HEADER_BYTES:
        raise over_limit("The size of an array's header in bytes", _LONGEST_HEADER_BYTES)
    try:
        text = cursor.take(length).decode("utf-8" if major == 3 else "latin1")
        fields = _fields(text, may_be_python_2=major < 3)
        shape, (dtype, big_endian) = stated_dims(fields["shape"]), _element_type(fields["descr"])
        fortran = fields["fortran_order"]
    except (*SHAPE_ERRORS, SyntaxError, RecursionError, MemoryError) as error:
        raise malformed(
            "The header of {array} is broken.", name, array=name or "the array"
        ) from error
    if len(text) > _TRUSTED_HEADER_CHARACTERS:
        template = "An array has a header of {length:,} characters, which numpy.load refuses."
        hint = "Load it with a max_header_size of that length."
        listing.report(
            Fault.MALFORMED, template, hint, [name], None, Severity.WARNING, length=len(text)
        )
    data = Window(source, cursor.position, source.size_bytes)
    size_bytes = max(prod(shape) * dtype.size_bytes, data.size_bytes)
    storage = Storage(name, size_bytes, dtype, data, big_endian=big_endian)
    stride = layout.column_major_stride(shape) if fortran else layout.contiguous_stride(shape)
    form = Form.FOREIGN if dtype.kind is Kind.FOREIGN else Form.DENSE
    tensor = listing.add(name, View(storage, 0, shape, stride, dtype), form)
    tensor.handle = Header(source.read(0, cursor.position))
    if dtype is _OBJECT:
        listing.add_pickle(PickleFacts(3, tuple(parse(data).globals), ("an object array",)))
    return tensor


def _fields(text: str, may_be_python_2: bool) -> dict[str, Any]:
    """Parse a header as strictly as numpy.load does."""
    try:
        fields: dict[str, Any] = ast.literal_eval(text)
    except SyntaxError:
        if not may_be_python_2:
            raise
        # Python 2 wrote its sizes as `3L`.
        fields = ast.literal_eval(re.sub(r"(?<=[0-9])L\b", "", text).rstrip(" \n"))
    kinds = {name: type(value) for name, value in fields.items() if name != "descr"}
    if kinds != {"shape": tuple, "fortran_order": bool}:
        raise ValueError("the header has other fields than NumPy's")
    return fields


def _element_type(description: Any) -> tuple[DType, bool]:
    if type(description) is str and description[1:] in _DTYPES and description[0] in "<>|=":
        dtype = _DTYPES[description[1:]]
        return dtype, description[0] == ">" and dtype.size_bytes > 1
    from numpy.lib.format import descr_to_dtype

    theirs = descr_to_dtype(description)
    dtype = _OBJECT if theirs.hasobject else foreign(shorten(str(theirs), 200), theirs.itemsize)
    _numpy_only_types.add(dtype)
    return dtype, False


def holds(dtype: DType) -> bool:
    return dtype in _CODES or dtype in _numpy_only_types


def header_for(tensor: Tensor) -> bytes:
    if tensor.form is Form.FOREIGN and isinstance(tensor.handle, Header):
        return tensor.handle
    dtype = tensor.view.dtype
    order = "<" if dtype.size_bytes > 1 else "|"
    fields = {"descr": order + _CODES[dtype], "fortran_order": False, "shape": tensor.view.shape}
    text = repr(fields).encode()
    text += b" " * (-(len(MAGIC) + 5 + len(text)) % 64) + b"\n"
    return MAGIC + struct.pack("<BBH", 1, 0, len(text)) + text


def read(candidate: Candidate) -> Listing | None:
    if not candidate.head.startswith(MAGIC):
        return None
    listing = Listing(NPY.name)
    tensor = read_array(listing, "", candidate.source)
    tensor.group = None
    listing.groups.clear()
    (storage,) = listing.storages
    assert storage.data is not None
    if not storage.complete:
        report_truncation(
            listing, storage.size_bytes - storage.data.size_bytes, "Failed to read all data"
        )
    elif surplus_bytes := storage.size_bytes - tensor.view.size_bytes:
        # Several np.save calls on one open file.
        storage.size_bytes -= surplus_bytes
        listing.neighbours = (f"{surplus_bytes:,} bytes after the array",)
        listing.notes.append("Bytes follow the first array; they were not examined.")
    return listing


def write(checkpoint: Checkpoint) -> Blueprint:
    if len(checkpoint.tensors) != 1:
        raise DoctorError("A .npy file holds exactly one array. Use --to npz.")
    blueprint = Blueprint()
    blueprint.append(header_for(checkpoint.tensors[0]))
    blueprint.append(next(checkpoint.tensors[0].storages()))
    return blueprint


NPY = Format(
    name="npy",
    suffixes=(".npy",),
    # numpy.load goes by content.
    may_be_named_as=("npz",),
    loader="numpy.load",
    read=read,
    write=write,
    holds=holds,
    holds_name=lambda name: not name,
    holds_bare_tensor=True,
    holds_state_dict=False,
    gives="arrays",
    unsafe_load="numpy.load(file, allow_pickle=True)",
)
