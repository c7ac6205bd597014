"""The Euclidean norm over some axes, which stay with a size of 1."""

from dataclasses import dataclass
from math import prod

import numpy as np

from checkpoint_doctor.core import layout
from checkpoint_doctor.core.layout import Dims
from checkpoint_doctor.values.arrays import Array
from checkpoint_doctor.values.boxes import Box, slabs, with_axis
from checkpoint_doctor.values.engine import Engine, Numbers
from checkpoint_doctor.values.expression import (
    BLOCK_ELEMENTS,
    Arithmetic,
    Operand,
    Positions,
    arithmetic_type,
    axis_of,
    numbers,
    picked_numbers,
    positions_at,
    sums,
)


@dataclass(frozen=True)
class Norm(Arithmetic):
    axes: Dims

    def compute(self, box: Box, engine: Engine) -> Numbers:
        (operand,), total = self.operands, 0
        most = max(1, BLOCK_ELEMENTS * engine.scale // prod(box[1]))
        for corner, size in slabs(layout.pick(operand.shape, self.axes), most):
            part = box
            for axis, start, count in zip(self.axes, corner, size, strict=True):
                part = with_axis(part, axis, start, count)
            found = numbers(operand, part, self.dtype, engine)
            squares = found * found
            total = total + (squares.sum(self.axes).reshape(box[1]) if self.axes else squares)
        return total**0.5

    def define(self, positions: Positions) -> Array:
        (operand,) = self.operands
        summed = layout.pick(operand.shape, self.axes)

        def term(at: Positions, k: Array) -> Array:
            at[list(self.axes)] = positions_at(k, summed)
            return picked_numbers(operand, at) ** 2

        return np.asarray(np.sqrt(sums(positions, prod(summed), term)))


def build(operand: Operand, *, axes: Dims) -> Operand:
    axes = tuple(sorted({axis_of(operand, axis) for axis in axes}))
    if 0 in operand.shape:
        raise ValueError("an empty tensor has no norm")
    shape = tuple(1 if axis in axes else size for axis, size in enumerate(operand.shape))
    return Norm((operand,), shape, arithmetic_type(operand), axes)
