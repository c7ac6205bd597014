"""Rounds floating values to another floating type, as torch does."""

from dataclasses import dataclass

import numpy as np

from checkpoint_doctor.core.dtypes import Kind, dtype_named
from checkpoint_doctor.core.index import View
from checkpoint_doctor.values import gather
from checkpoint_doctor.values.arrays import Array
from checkpoint_doctor.values.boxes import Box
from checkpoint_doctor.values.cast import cast_bits, settle_nans
from checkpoint_doctor.values.engine import Engine
from checkpoint_doctor.values.expression import (
    Arithmetic,
    Expression,
    Operand,
    Positions,
    bits,
    numbers,
    pick,
)


@dataclass(frozen=True)
class Cast(Expression):
    def fill(self, box: Box, out: Array, engine: Engine) -> None:
        (operand,) = self.operands
        target = np.atleast_1d(out.squeeze())
        if isinstance(operand, View):
            gather.gather(gather.cropped(operand, box), self.dtype, target, engine)
        elif isinstance(operand, Arithmetic):
            engine.store(out, numbers(operand, box, operand.dtype, engine), self.dtype)
        else:
            source = bits(operand, box, engine).reshape(target.shape)
            engine.transfer(target, source, operand.dtype, self.dtype)
        settle_nans(target, self.dtype)

    def pick(self, positions: Positions) -> Array:
        (operand,) = self.operands
        rounded = cast_bits(pick(operand, positions), operand.dtype, self.dtype)
        settle_nans(rounded, self.dtype)
        return rounded


def build(operand: Operand, *, dtype: str) -> Operand:
    target = dtype_named(dtype)
    if target is operand.dtype:
        return operand
    if target is None or {target.kind, operand.dtype.kind} != {Kind.FLOAT}:
        raise ValueError(f"it casts between floating types, not from {operand.dtype} to {dtype}")
    return Cast((operand,), operand.shape, target)
