"""Gives 1 where a value is zero or too small to square, and 0 elsewhere."""

from dataclasses import dataclass

import numpy as np

from checkpoint_doctor.values.arrays import Array
from checkpoint_doctor.values.boxes import Box
from checkpoint_doctor.values.engine import Engine, Numbers
from checkpoint_doctor.values.expression import (
    Arithmetic,
    Operand,
    Positions,
    arithmetic_type,
    numbers,
    picked_numbers,
)

# The square of anything smaller underflows in float32, so a norm of such values comes out as zero.
_TINY = 1e-18


@dataclass(frozen=True)
class IsZero(Arithmetic):
    def compute(self, box: Box, engine: Engine) -> Numbers:
        found = numbers(self.operands[0], box, self.dtype, engine)
        return found**0 * (abs(found) < _TINY)

    def define(self, positions: Positions) -> Array:
        return (np.abs(picked_numbers(self.operands[0], positions)) < _TINY).astype(np.float64)


def build(operand: Operand) -> Operand:
    return IsZero((operand,), operand.shape, arithmetic_type(operand))
