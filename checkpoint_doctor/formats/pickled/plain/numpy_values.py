"""Reads pickled NumPy scalars, arrays and dtypes from their bytes."""

import datetime
import re
import struct
from collections.abc import Callable
from dataclasses import dataclass
from itertools import product
from math import prod

from checkpoint_doctor.core import layout, limits
from checkpoint_doctor.core.dtypes import DTYPES, DType
from checkpoint_doctor.core.index import Storage, View
from checkpoint_doctor.core.layout import Dims
from checkpoint_doctor.formats.pickled.plain.parts import (
    StaysError,
    arguments_of,
    byte_source,
    require,
    text,
    whole_number,
)
from checkpoint_doctor.pickles.nodes import CallNode, Global, Mutation, Node, fields_of

# Beyond this, a list would take far more memory than the array does.
LONGEST_LIST = 1 << 20
_DEEPEST_RECORD = 4
_COMPLEX = Global("__builtin__", "complex", "builtins.complex")
# NumPy's code: (torch's name, struct's format)
_NUMBERS = {
    "b1": ("bool", "?"),
    **{f"i{n}": (f"int{8 * n}", c) for n, c in zip((1, 2, 4, 8), "bhiq", strict=True)},
    **{f"u{n}": (f"uint{8 * n}", c) for n, c in zip((1, 2, 4, 8), "BHIQ", strict=True)},
    **{f"f{n}": (f"float{8 * n}", c) for n, c in zip((2, 4, 8), "efd", strict=True)},
    "c8": ("complex64", "ff"),
    "c16": ("complex128", "dd"),
}
_NANOSECONDS = {"ns": 1, "us": 10**3, "ms": 10**6, "s": 10**9, "m": 60 * 10**9}
_NANOSECONDS |= {"h": 3600 * 10**9, "D": 86400 * 10**9, "W": 7 * 86400 * 10**9}
_NOT_A_TIME = -(2**63)


@dataclass(frozen=True, slots=True)
class Element:
    """A NumPy dtype."""

    name: str
    size_bytes: int
    # None for Python objects, which are pickled as themselves.
    decode: Callable[[bytes], Node] | None
    dtype: DType | None = None
    big_endian: bool = False


@dataclass(frozen=True, slots=True)
class Array:
    element: Element
    shape: Dims
    stride: Dims
    data: Node


def element_of(node: Node, depth: int = 0) -> Element:
    require(type(node) is CallNode and node.path == "numpy.dtype" and type(node.state) is tuple)
    code, state = text(arguments_of(node, Mutation.BUILD)[0]), node.state
    big_endian = text(state[1]) == ">"
    order = ">" if big_endian else "<"
    if code in _NUMBERS:
        name, letters = _NUMBERS[code]
        packing = struct.Struct(order + letters)

        def number(data: bytes) -> Node:
            parts = packing.unpack(data)
            return CallNode(_COMPLEX, parts) if len(parts) == 2 else parts[0]

        return Element(name, packing.size, number, DTYPES[name], big_endian)
    if code in ("O4", "O8"):
        return Element("object", 8, None)
    if code in ("M8", "m8"):
        return _time_element(code, order, *state[8][1][:2])
    require(re.fullmatch(r"[SUV][0-9]{1,9}", code) and state[2] is None)
    size_bytes = whole_number(state[5])
    if code[0] == "U":
        codec = "utf-32-be" if big_endian else "utf-32-le"
        return Element(code, size_bytes, lambda b: b.decode(codec, "surrogatepass").rstrip("\0"))
    if code[0] == "S":
        return Element(code, size_bytes, lambda data: data.rstrip(b"\0"))
    require(depth < _DEEPEST_RECORD and type(state[3]) is tuple and len(state[3]) <= 32)
    fields = fields_of(state[4])
    return _record_element([fields[text(name)] for name in state[3]], size_bytes, depth)


def _record_element(fields: list[Node], size_bytes: int, depth: int) -> Element:
    parts = []
    for field in fields:
        element, start = element_of(field[0], depth + 1), whole_number(field[1])
        if element.decode is None:
            return Element("record", size_bytes, None)
        parts.append((element.decode, slice(start, start + element.size_bytes)))
    require(len(parts) <= size_bytes)
    return Element("record", size_bytes, lambda b: tuple(read(b[at]) for read, at in parts))


def _time_element(code: str, order: str, unit_node: Node, multiple: Node) -> Element:
    unit = byte_source(unit_node).read(0, 16).decode()
    require(multiple == 1 and (unit in _NANOSECONDS or (code == "M8" and unit in ("Y", "M"))))

    def decode(data: bytes) -> Node:
        (count,) = struct.unpack(f"{order}q", data)
        if count == _NOT_A_TIME:
            return None
        return count * _NANOSECONDS[unit] / 10**9 if code == "m8" else _moment_text(count, unit)

    return Element(f"{'datetime' if code == 'M8' else 'timedelta'}64[{unit}]", 8, decode)


def _moment_text(count: int, unit: str) -> str:
    if unit in ("Y", "M"):
        years, month = divmod(count, 12) if unit == "M" else (count, None)
        return f"{1970 + years:04d}" + ("" if month is None else f"-{month + 1:02d}")
    seconds, rest = divmod(count * _NANOSECONDS[unit], 10**9)
    moment = datetime.datetime(1970, 1, 1) + datetime.timedelta(seconds=seconds)
    length = {"W": 10, "D": 10, "h": 13, "m": 16, "s": 19, "ms": 23, "us": 26, "ns": 29}[unit]
    return f"{moment.isoformat()}.{rest:09d}"[:length]


def scalar_value(node: CallNode) -> Node:
    kind, content = arguments_of(node)
    element, data = element_of(kind), byte_source(content)
    if element.decode is None or data.size_bytes < element.size_bytes:
        raise StaysError
    return element.decode(data.read(0, element.size_bytes))


def array_of(node: CallNode) -> Array:
    if node.path.endswith("._frombuffer"):
        data, kind, shape, order = arguments_of(node)
        fortran = {"C": False, "F": True}[text(order)]
    else:
        # A subclass, such as a masked array, holds more than its values.
        base = arguments_of(node, Mutation.BUILD)[0]
        require(type(base) is Global and base.path == "numpy.ndarray" and type(node.state) is tuple)
        shape, kind, fortran, data = node.state[-4:]
    dims = layout.as_dims(shape)
    if dims is None or len(dims) > limits.RANK or prod(filter(None, dims)) > limits.INT64_MAX:
        raise StaysError
    element = element_of(kind)
    # Objects are listed in row-major order, whatever the array's own.
    if fortran and element.decode is not None:
        return Array(element, dims, layout.column_major_stride(dims), data)
    return Array(element, dims, layout.contiguous_stride(dims), data)


def array_value(node: CallNode) -> Node:
    """Return a `View` where torch has the dtype, and nested lists otherwise."""
    array = array_of(node)
    dtype = array.element.dtype
    if dtype is None:
        return as_lists(array)
    data = byte_source(array.data)
    require(data.size_bytes == prod(array.shape) * dtype.size_bytes)
    storage = Storage("", data.size_bytes, dtype, data, big_endian=array.element.big_endian)
    return View(storage, 0, array.shape, array.stride, dtype)


def as_lists(array: Array) -> Node:
    shape, count, width = array.shape, prod(array.shape), array.element.size_bytes
    require(prod(filter(None, shape)) <= LONGEST_LIST)
    if (decode := array.element.decode) is None:
        require(type(array.data) is list and len(array.data) == count)
        items = array.data
    else:
        data = byte_source(array.data).read_all()
        require(len(data) == count * width)
        steps = (
            [index * step * width for index in range(size)]
            for size, step in zip(shape, array.stride, strict=True)
        )
        items = [decode(data[start : start + width]) for start in map(sum, product(*steps))]
    for axis in reversed(range(len(shape))):
        size = shape[axis]
        items = [items[n * size : (n + 1) * size] for n in range(prod(shape[:axis]))]
    return items[0]
