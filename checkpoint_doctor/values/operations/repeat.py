"""Repeats each entry along one axis, as `repeat_interleave` does: one scale for a whole block."""

from dataclasses import dataclass

import numpy as np

from checkpoint_doctor.core import layout
from checkpoint_doctor.values.arrays import Array
from checkpoint_doctor.values.boxes import Box, with_axis
from checkpoint_doctor.values.engine import Engine
from checkpoint_doctor.values.expression import Expression, Operand, Positions, axis_of, bits, pick


@dataclass(frozen=True)
class Repeat(Expression):
    axis: int
    times: int

    def fill(self, box: Box, out: Array, engine: Engine) -> None:
        start, stop = box[0][self.axis], box[0][self.axis] + box[1][self.axis]
        first, end = start // self.times, -(-stop // self.times)
        found = bits(self.operands[0], with_axis(box, self.axis, first, end - first), engine)
        edges = (np.arange(first, end + 1) * self.times).clip(start, stop)
        out[...] = found.repeat(np.diff(edges), self.axis)

    def pick(self, positions: Positions) -> Array:
        moved = positions.copy()
        moved[self.axis] //= self.times
        return pick(self.operands[0], moved)


def build(operand: Operand, *, axis: int, times: int) -> Operand:
    axis = axis_of(operand, axis)
    if type(times) is not int or times < 1:
        raise ValueError(f"it repeats at least once, not {times} times")
    shape = layout.with_value(operand.shape, axis, operand.shape[axis] * times)
    return Repeat((operand,), shape, operand.dtype, axis, times)
