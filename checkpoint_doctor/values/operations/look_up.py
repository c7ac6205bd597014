"""Replaces each whole number by that entry of a short table, as quantized codes are read."""

from dataclasses import dataclass

import numpy as np

from checkpoint_doctor.core.dtypes import Kind
from checkpoint_doctor.core.errors import DoctorError
from checkpoint_doctor.values.arrays import Array, number_type
from checkpoint_doctor.values.boxes import Box, whole
from checkpoint_doctor.values.engine import Engine
from checkpoint_doctor.values.expression import Expression, Operand, Positions, bits, pick

_LONGEST_TABLE = 1 << 16


@dataclass(frozen=True)
class LookUp(Expression):
    def fill(self, box: Box, out: Array, engine: Engine) -> None:
        table, codes = self.operands
        entries = bits(table, whole(table.shape), engine)
        out[...] = entries[self._checked(bits(codes, box, engine))]

    def pick(self, positions: Positions) -> Array:
        table, codes = self.operands
        return pick(table, self._checked(pick(codes, positions)).astype(np.int64)[None])

    def _checked(self, found: Array) -> Array:
        table, codes = self.operands
        found = found.view(number_type(codes.dtype))
        if found.min() < 0 or int(found.max()) >= table.shape[0]:
            raise DoctorError(
                f"A tensor holds codes from {found.min()} to {found.max()}, and their table has "
                f"{table.shape[0]} entries. Nothing was written. Get the file again."
            )
        return found


def build(table: Operand, codes: Operand) -> Operand:
    if len(table.shape) != 1 or not 0 < table.shape[0] <= _LONGEST_TABLE:
        raise ValueError(f"a table has one axis, and at most {_LONGEST_TABLE:,} entries")
    if codes.dtype.kind is not Kind.INTEGER:
        raise ValueError(f"codes are whole numbers, not {codes.dtype}")
    return LookUp((table, codes), codes.shape, table.dtype)
