"""Joins tensors: end to end along one axis, or as chunks that tile a larger one."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import accumulate
from typing import Any

import numpy as np

from checkpoint_doctor.core import layout
from checkpoint_doctor.core.layout import Dims
from checkpoint_doctor.core.text import dims_text, list_text
from checkpoint_doctor.values.arrays import Array, bits_type
from checkpoint_doctor.values.boxes import Box
from checkpoint_doctor.values.engine import Engine
from checkpoint_doctor.values.expression import Expression, Operand, Positions, axis_of, fill, pick


@dataclass(frozen=True)
class Tiled(Expression):
    """The operands, each with its corner, cover the shape exactly once."""

    corners: tuple[Dims, ...]

    def fill(self, box: Box, out: Array, engine: Engine) -> None:
        corner, size = np.array(box, np.int64)
        for origin, operand in zip(self.corners, self.operands, strict=True):
            start = np.array(origin, np.int64)
            low = np.maximum(corner, start)
            high = np.minimum(corner + size, start + np.array(operand.shape, np.int64))
            if (low < high).all():
                where: Any = (*map(slice, low - corner, high - corner), ...)
                part = tuple((low - start).tolist()), tuple((high - low).tolist())
                fill(operand, part, out[where], engine)

    def pick(self, positions: Positions) -> Array:
        found = np.empty(positions.shape[1], bits_type(self.dtype.size_bytes))
        for origin, operand in zip(self.corners, self.operands, strict=True):
            moved = positions - np.array(origin, np.int64)[:, None]
            inside = ((moved >= 0) & (moved < np.array(operand.shape)[:, None])).all(axis=0)
            if inside.any():
                found[inside] = pick(operand, moved[:, inside])
        return found


def _listed(operands: Sequence[Operand]) -> str:
    return list_text(f"{operand.dtype} {dims_text(operand.shape)}" for operand in operands)


def build(first: Operand, *others: Operand, axis: int) -> Operand:
    axis, operands = axis_of(first, axis), (first, *others)
    outlines = {(o.dtype, len(o.shape), layout.with_value(o.shape, axis, 0)) for o in operands}
    if len(outlines) > 1:
        raise ValueError(f"{_listed(operands)} cannot be joined along axis {axis}")
    *starts, total = accumulate((operand.shape[axis] for operand in operands), initial=0)
    corners = tuple(layout.with_value((0,) * len(first.shape), axis, start) for start in starts)
    return Tiled(operands, layout.with_value(first.shape, axis, total), first.dtype, corners)
