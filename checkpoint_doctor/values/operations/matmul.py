"""The product of two matrices."""

from dataclasses import dataclass

import numpy as np

from checkpoint_doctor.core.text import dims_text
from checkpoint_doctor.values.arrays import Array
from checkpoint_doctor.values.boxes import Box
from checkpoint_doctor.values.engine import Engine, Numbers
from checkpoint_doctor.values.expression import (
    BLOCK_ELEMENTS,
    Arithmetic,
    Operand,
    Positions,
    arithmetic_type,
    numbers,
    picked_numbers,
    sums,
)


@dataclass(frozen=True)
class Matmul(Arithmetic):
    def compute(self, box: Box, engine: Engine) -> Numbers:
        (left, right), ((top, first), (rows, columns)) = self.operands, box
        inner, step = left.shape[1], max(1, BLOCK_ELEMENTS * engine.scale // max(rows, columns))

        def part(start: int) -> Numbers:
            count = min(step, inner - start)
            ours = numbers(left, ((top, start), (rows, count)), self.dtype, engine)
            return ours @ numbers(right, ((start, first), (count, columns)), self.dtype, engine)

        return sum(map(part, range(step, inner, step)), part(0))

    def define(self, positions: Positions) -> Array:
        left, right = self.operands

        def term(at: Positions, k: Array) -> Array:
            ours = picked_numbers(left, np.stack([at[0], k]))
            return np.asarray(ours * picked_numbers(right, np.stack([k, at[1]])))

        return sums(positions, left.shape[1], term)


def build(left: Operand, right: Operand) -> Operand:
    if not (len(left.shape) == len(right.shape) == 2 and left.shape[1] == right.shape[0] > 0):
        shapes = f"{dims_text(left.shape)} and {dims_text(right.shape)}"
        raise ValueError(f"{shapes} are not matrices that can be multiplied")
    return Matmul((left, right), (left.shape[0], right.shape[1]), arithmetic_type(left, right))
