"""Storages whose bytes are computed when they are read, so that they read like any other."""

import threading
from math import prod

import numpy as np

from checkpoint_doctor.core import layout
from checkpoint_doctor.core.index import Storage, View
from checkpoint_doctor.core.layout import Dims
from checkpoint_doctor.values.arrays import as_bytes, bits_type
from checkpoint_doctor.values.boxes import boxes_between
from checkpoint_doctor.values.expression import Derived, Operand, expression_of, fill
from checkpoint_doctor.values.numpy_engine import NumpyEngine
from checkpoint_doctor.values.operations import permute, reshape

# Reads use spare engines, since the buffer being filled may be the caller's engine's own.
_idle_engines = threading.local()


class Computed(Derived):
    """The values of an expression, in row-major order."""

    __slots__ = ("size_bytes",)

    def __init__(self, expression: Operand) -> None:
        self.expression = expression
        self.size_bytes = prod(expression.shape) * expression.dtype.size_bytes

    @property
    def block_bytes(self) -> int:
        return 1 << 22

    def read_into(self, offset: int, buffer: memoryview) -> None:
        width = self.expression.dtype.size_bytes
        first, skipped = divmod(offset, width)
        flat = np.frombuffer(buffer, bits_type(width), len(buffer) // width)
        is_direct = not skipped and flat.nbytes == len(buffer) and flat.flags.aligned
        if not is_direct:
            flat = np.empty(-(-(skipped + len(buffer)) // width), bits_type(width))
        idle: list[NumpyEngine] = _idle_engines.__dict__.setdefault("engines", [])
        engine, done = idle.pop() if idle else NumpyEngine(1), 0
        for box in boxes_between(self.expression.shape, first, first + len(flat)):
            out = flat[done : (done := done + prod(box[1]))]
            fill(self.expression, box, out.reshape(box[1]), engine)
        idle.append(engine)
        if not is_direct:
            buffer[:] = as_bytes(flat)[skipped : skipped + len(buffer)]


def stored(operand: Operand, stride: Dims | None = None) -> View:
    """Return a view of a new storage that holds just these values, contiguous by default."""
    order = layout.memory_order(stride) if stride else tuple(range(len(operand.shape)))
    data = Computed(permute.build(operand, axes=order))
    storage = Storage("", data.size_bytes, operand.dtype, data)
    stride = stride or layout.contiguous_stride(operand.shape)
    return View(storage, 0, operand.shape, stride, operand.dtype)


def operand_of(view: View) -> Operand:
    """Undo `stored`, so that nodes are joined to nodes and not to their bytes."""
    expression = expression_of(view.storage)
    covers_it = expression is not None and view.numel == prod(expression.shape)
    if expression is None or not covers_it or not layout.is_dense(view.shape, view.stride):
        return view
    if view.contiguous and view.shape == expression.shape:
        return expression
    order = layout.memory_order(view.stride)
    in_memory = reshape.build(expression, shape=layout.pick(view.shape, order))
    return permute.build(in_memory, axes=layout.inverse(order))


def stored_source(view: View) -> View:
    """Return a view of the file that has the same values, if they were only moved."""
    operand = operand_of(view)
    return operand if isinstance(operand, View) else view
