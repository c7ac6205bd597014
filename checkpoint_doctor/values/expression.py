"""Values that are not stored anywhere yet, as a tree that says how to compute them.

The leaves are views of stored bytes, and each node is one of the operations in `operations/`. Any
node can give any box of its values, so a tensor of any size is computed in bounded memory. Each
can also give single elements by their definition, which is what the boxes are verified against.
"""

import threading
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from math import prod
from typing import ClassVar

import numpy as np

from checkpoint_doctor.core import layout
from checkpoint_doctor.core.dtypes import DTYPES, DType, Kind
from checkpoint_doctor.core.index import Storage, View
from checkpoint_doctor.core.layout import Dims
from checkpoint_doctor.core.source import ByteSource
from checkpoint_doctor.values import gather
from checkpoint_doctor.values.arrays import Array, bits_type, widened
from checkpoint_doctor.values.boxes import Box
from checkpoint_doctor.values.engine import Engine, Numbers

# Positions of elements: a row for each axis, and a column for each element.
Positions = Array

# How many numbers an operation asks of an operand at once.
BLOCK_ELEMENTS = 1 << 20
_MOST_REMEMBERED_ELEMENTS = 1 << 16
_MOST_TERMS_AT_ONCE = 1 << 16
_PAGE_ELEMENTS = 1 << 13


@dataclass(frozen=True)
class Expression(ABC):
    """An operation that moves or rounds values. They travel as bits."""

    operands: tuple["Operand", ...]
    shape: Dims
    dtype: DType
    # Whether `fill` and `pick` agree bit for bit.
    exact: ClassVar[bool] = True

    @abstractmethod
    def fill(self, box: Box, out: Array, engine: Engine) -> None:
        """Write the bits of a box into `out`, which has the box's size."""

    @abstractmethod
    def pick(self, positions: Positions) -> Array:
        """Return the bits of single elements, without the help of `fill`."""


@dataclass(frozen=True)
class Arithmetic(Expression):
    """An operation on numbers, in float32 or float64. They stay on the engine's device."""

    exact = False
    # A norm that scales a whole matrix is asked for again with every block of it.
    remembered: dict[object, Numbers] = field(
        default_factory=dict, init=False, compare=False, repr=False
    )

    @abstractmethod
    def compute(self, box: Box, engine: Engine) -> Numbers:
        """Return the numbers of a box."""

    @abstractmethod
    def define(self, positions: Positions) -> Array:
        """Return single elements as float64, without the help of `compute`."""

    def fill(self, box: Box, out: Array, engine: Engine) -> None:
        engine.store(out, numbers(self, box, self.dtype, engine), self.dtype)

    def pick(self, positions: Positions) -> Array:
        with np.errstate(all="ignore"):
            rounded = picked_numbers(self, positions).astype(self.dtype.name)
        return rounded.view(bits_type(self.dtype.size_bytes))


Operand = View | Expression


def fill(operand: Operand, box: Box, out: Array, engine: Engine) -> None:
    if isinstance(operand, View):
        part = gather.cropped(operand, box)
        gather.gather(part, operand.dtype, np.atleast_1d(out.squeeze()), engine)
    else:
        operand.fill(box, out, engine)


def bits(operand: Operand, box: Box, engine: Engine) -> Array:
    out = np.empty(box[1], bits_type(operand.dtype.size_bytes))
    fill(operand, box, out, engine)
    return out


def numbers(operand: Operand, box: Box, dtype: DType, engine: Engine) -> Numbers:
    """Return a box as numbers of `dtype`, on the engine's device. They must not be changed."""
    if not isinstance(operand, Arithmetic) or operand.dtype is not dtype:
        return engine.load(bits(operand, box, engine), operand.dtype, dtype)
    # Each thread has a stream of its own on a GPU, and cannot use another's results.
    asked = box, engine, threading.get_ident()
    found = operand.remembered.get(asked)
    if found is None:
        with np.errstate(all="ignore"), engine.on_device():
            found = operand.compute(box, engine)
        operand.remembered.clear()
        if prod(box[1]) <= _MOST_REMEMBERED_ELEMENTS:
            operand.remembered[asked] = found
    return found


def arithmetic_type(*operands: Operand) -> DType:
    for operand in operands:
        if operand.dtype.kind not in (Kind.FLOAT, Kind.INTEGER, Kind.BOOL):
            raise ValueError(f"it computes with real numbers, not with {operand.dtype}")
    double = DTYPES["float64"]
    return double if any(operand.dtype is double for operand in operands) else DTYPES["float32"]


def axis_of(operand: Operand, axis: int) -> int:
    """Check an axis. As in torch, a negative one counts from the end."""
    rank = len(operand.shape)
    if type(axis) is not int or not -rank <= axis < rank:
        raise ValueError(f"a tensor of {rank} dimensions has no axis {axis}")
    return axis % rank


class Derived(ByteSource):
    """The bytes of a storage that is itself computed."""

    __slots__ = ("expression",)
    expression: Operand


def expression_of(storage: Storage | None) -> Operand | None:
    return storage.data.expression if storage and isinstance(storage.data, Derived) else None


def _inner(operand: Operand) -> tuple[Operand, ...]:
    if not isinstance(operand, View):
        return operand.operands
    expression = expression_of(operand.storage)
    return () if expression is None else (expression,)


def nodes(operand: Operand) -> Iterator[Operand]:
    yield operand
    for inner in _inner(operand):
        yield from nodes(inner)


def leaves(operand: Operand) -> list[View]:
    """Return the views of stored bytes that the values come from."""
    return [node for node in nodes(operand) if isinstance(node, View) and not _inner(node)]


def is_exact(operand: Operand) -> bool:
    return all(isinstance(node, View) or node.exact for node in nodes(operand))


def flat_positions(positions: Positions, stride: Dims) -> Array:
    return np.asarray(np.array(stride, np.int64) @ positions)


def positions_at(flat: Array, shape: Dims) -> Positions:
    """Turn row-major numbers of elements into their positions."""
    steps = zip(shape, layout.contiguous_stride(shape), strict=True)
    rows = [flat // step % size for size, step in steps]
    return np.array(rows, np.int64).reshape(len(shape), len(flat))


def pick(operand: Operand, positions: Positions) -> Array:
    """Return the bits of single elements. Stored ones are read by their own offsets."""
    if not isinstance(operand, View):
        return operand.pick(positions)
    offsets = operand.offset_elements + flat_positions(positions, operand.stride)
    found = np.empty(len(offsets), bits_type(operand.dtype.size_bytes))
    order = np.argsort(offsets)
    for page in np.split(order, np.flatnonzero(np.diff(offsets[order] // _PAGE_ELEMENTS)) + 1):
        if len(page):
            first, last = int(offsets[page[0]]), int(offsets[page[-1]])
            found[page] = gather.read_run(operand, first, last - first + 1)[offsets[page] - first]
    return found


def picked_numbers(operand: Operand, positions: Positions) -> Array:
    if not isinstance(operand, Arithmetic):
        return widened(pick(operand, positions), operand.dtype).astype(np.float64)
    flat = flat_positions(positions, layout.contiguous_stride(operand.shape))
    distinct, places = np.unique(flat, return_inverse=True)
    with np.errstate(all="ignore"):
        return operand.define(positions_at(distinct, operand.shape))[places]


def sums(positions: Positions, count: int, term: Callable[[Positions, Array], Array]) -> Array:
    """Return, for each position, the sum of `term(position, k)` over `count` values of k."""
    totals = np.zeros(positions.shape[1])
    for start in range(0, len(totals) * count, _MOST_TERMS_AT_ONCE):
        stop = min(start + _MOST_TERMS_AT_ONCE, len(totals) * count)
        owners, ks = np.divmod(np.arange(start, stop), count)
        totals += np.bincount(owners, term(positions[:, owners], ks), len(totals))
    return totals
