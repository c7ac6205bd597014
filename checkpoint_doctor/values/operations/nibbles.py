"""Unpacks a vector's bytes into codes of 4 bits, the high half of each byte first."""

from dataclasses import dataclass

import numpy as np

from checkpoint_doctor.core.dtypes import UINT8
from checkpoint_doctor.values.arrays import Array
from checkpoint_doctor.values.boxes import Box
from checkpoint_doctor.values.engine import Engine
from checkpoint_doctor.values.expression import Expression, Operand, Positions, bits, pick


@dataclass(frozen=True)
class Nibbles(Expression):
    def fill(self, box: Box, out: Array, engine: Engine) -> None:
        (operand,), ((start,), (count,)) = self.operands, box
        each = 2 * operand.dtype.size_bytes
        (first, skipped), end = divmod(start, each), -(-(start + count) // each)
        packed = bits(operand, ((first,), (end - first,)), engine).view(np.uint8)
        out[...] = np.stack([packed >> 4, packed & 15], 1).ravel()[skipped : skipped + count]

    def pick(self, positions: Positions) -> Array:
        (operand,) = self.operands
        elements, places = np.divmod(positions, 2 * operand.dtype.size_bytes)
        shifts = (places[0] ^ 1).astype(np.uint64) * np.uint64(4)
        return np.asarray(pick(operand, elements).astype(np.uint64) >> shifts).astype(np.uint8) & 15


def build(operand: Operand) -> Operand:
    if len(operand.shape) != 1 or not 1 <= operand.dtype.size_bytes <= 8:
        raise ValueError("it unpacks a vector whose elements have 1 to 8 bytes")
    return Nibbles((operand,), (2 * operand.shape[0] * operand.dtype.size_bytes,), UINT8)
