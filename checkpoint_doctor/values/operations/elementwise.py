"""Adds, multiplies or divides element by element. Shapes broadcast as in torch."""

import operator
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np

from checkpoint_doctor.core.text import dims_text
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


@dataclass(frozen=True)
class Elementwise(Arithmetic):
    function: Callable[[Any, Any], Any]

    def compute(self, box: Box, engine: Engine) -> Numbers:
        return self.function(
            *(numbers(o, _broadcast_from(o, box), self.dtype, engine) for o in self.operands)
        )

    def define(self, positions: Positions) -> Array:
        def of(operand: Operand) -> Array:
            trailing = positions[len(self.shape) - len(operand.shape) :]
            return picked_numbers(operand, trailing % np.array(operand.shape, np.int64)[:, None])

        return np.asarray(self.function(*map(of, self.operands)))


def _broadcast_from(operand: Operand, box: Box) -> Box:
    skipped = len(box[0]) - len(operand.shape)
    axes = list(zip(operand.shape, box[0][skipped:], box[1][skipped:], strict=True))
    return (
        tuple(0 if length == 1 else start for length, start, _ in axes),
        tuple(1 if length == 1 else size for length, _, size in axes),
    )


def _build(function: Callable[[Any, Any], Any], first: Operand, second: Operand) -> Operand:
    try:
        shape = np.broadcast_shapes(first.shape, second.shape)
    except ValueError:
        shapes = f"{dims_text(first.shape)} and {dims_text(second.shape)}"
        raise ValueError(f"{shapes} do not broadcast") from None
    return Elementwise((first, second), shape, arithmetic_type(first, second), function)


add = partial(_build, operator.add)
multiply = partial(_build, operator.mul)
divide = partial(_build, operator.truediv)
