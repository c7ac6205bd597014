"""Puts the axes in another order. Of a matrix, `axes=(1, 0)` is the transpose."""

from dataclasses import dataclass

import numpy as np

from checkpoint_doctor.core import layout
from checkpoint_doctor.core.index import View
from checkpoint_doctor.core.layout import Dims
from checkpoint_doctor.values.arrays import Array
from checkpoint_doctor.values.boxes import Box
from checkpoint_doctor.values.engine import Engine
from checkpoint_doctor.values.expression import Expression, Operand, Positions, axis_of, bits, pick
from checkpoint_doctor.values.operations.cast import Cast


@dataclass(frozen=True)
class Permute(Expression):
    axes: Dims

    def fill(self, box: Box, out: Array, engine: Engine) -> None:
        corner, size = (layout.pick(part, layout.inverse(self.axes)) for part in box)
        source = bits(self.operands[0], (corner, size), engine).transpose(self.axes)
        target, source = (np.atleast_1d(array.squeeze()) for array in (out, source))
        engine.transfer(target, source, self.dtype, self.dtype)

    def pick(self, positions: Positions) -> Array:
        return pick(self.operands[0], positions[list(layout.inverse(self.axes))])


def build(operand: Operand, *, axes: Dims) -> Operand:
    axes, in_order = tuple(axis_of(operand, a) for a in axes), tuple(range(len(operand.shape)))
    if tuple(sorted(axes)) != in_order:
        raise ValueError(f"{list(axes)} does not name each of {len(in_order)} axes once")
    shape = layout.pick(operand.shape, axes)
    if axes == in_order:
        return operand
    if isinstance(operand, View):
        return operand.permuted(axes)
    if isinstance(operand, Permute):
        return build(operand.operands[0], axes=layout.pick(operand.axes, axes))
    if isinstance(operand, Cast):
        # Next to the stored bytes, one pass does both.
        return Cast((build(operand.operands[0], axes=axes),), shape, operand.dtype)
    return Permute((operand,), shape, operand.dtype, axes)
