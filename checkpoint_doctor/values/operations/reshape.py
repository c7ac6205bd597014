"""Gives the same values, in the same row-major order, another shape. One size may be -1."""

from collections.abc import Iterator
from dataclasses import dataclass
from itertools import product
from math import prod

import numpy as np

from checkpoint_doctor.core import layout, limits
from checkpoint_doctor.core.index import View
from checkpoint_doctor.core.layout import Dims
from checkpoint_doctor.core.text import dims_text
from checkpoint_doctor.values.arrays import Array
from checkpoint_doctor.values.boxes import Box, boxes_between
from checkpoint_doctor.values.engine import Engine
from checkpoint_doctor.values.expression import (
    Expression,
    Operand,
    Positions,
    fill,
    flat_positions,
    pick,
    positions_at,
)


@dataclass(frozen=True)
class Reshape(Expression):
    def fill(self, box: Box, out: Array, engine: Engine) -> None:
        (operand,) = self.operands
        groups = _groups(self.shape, operand.shape)
        pieces = [
            list(_pieces(self.shape[new], (box[0][new], box[1][new]), operand.shape[old]))
            for new, old in groups
        ]
        dense = out if out.flags.c_contiguous else np.empty(out.shape, out.dtype)
        by_group = dense.reshape([prod(box[1][new]) for new, _ in groups])
        for chosen in product(*pieces):
            corner, size = (sum((part[side] for _, part in chosen), ()) for side in (0, 1))
            target = by_group[tuple(where for where, _ in chosen)]
            fill(operand, (corner, size), target.reshape(size), engine)
        if dense is not out:
            out[...] = dense

    def pick(self, positions: Positions) -> Array:
        (operand,) = self.operands
        flat = flat_positions(positions, layout.contiguous_stride(self.shape))
        return pick(operand, positions_at(flat, operand.shape))


def _groups(new: Dims, old: Dims) -> list[tuple[slice, slice]]:
    """Pair the shortest runs of axes that hold equally many elements on both sides."""
    groups, starts, ends = list[tuple[slice, slice]](), (0, 0), [0, 0]
    while True:
        counts = prod(new[: ends[0]]), prod(old[: ends[1]])
        if counts[0] == prod(new) == counts[1]:
            return [*groups, (slice(starts[0], None), slice(starts[1], None))]
        if counts[0] == counts[1] and tuple(ends) != starts:
            groups.append((slice(starts[0], ends[0]), slice(starts[1], ends[1])))
            starts = ends[0], ends[1]
        ends[counts[1] < counts[0]] += 1


def _pieces(new: Dims, box: Box, old: Dims) -> Iterator[tuple[slice, Box]]:
    """Yield boxes of the old shape that make up a box of the new, each with its place in that."""
    corner, size = box
    partial = max((axis for axis in range(len(new)) if size[axis] < new[axis]), default=0)
    stride, done = layout.contiguous_stride(new), 0
    for outer in product(*(range(corner[a], corner[a] + size[a]) for a in range(partial))):
        start = sum(i * step for i, step in zip((*outer, *corner[partial:]), stride, strict=True))
        for piece in boxes_between(old, start, start + prod(size[partial:])):
            yield slice(done, done := done + prod(piece[1])), piece


def _as_view(view: View, shape: Dims) -> View | None:
    stride: Dims = ()
    for new, old in _groups(shape, view.shape):
        axes = [axis for axis in zip(view.shape[old], view.stride[old], strict=True) if axis[0] > 1]
        finest = axes[-1][1] if axes else 1
        usual = layout.contiguous_stride(tuple(size for size, _ in axes))
        if [step for _, step in axes] != [finest * step for step in usual]:
            return None
        stride += tuple(finest * step for step in layout.contiguous_stride(shape[new]))
    return view._replace(shape=shape, stride=stride)


def build(operand: Operand, *, shape: Dims) -> Operand:
    count, known = prod(operand.shape), prod(size for size in shape if size != -1)
    wanted = layout.as_dims([count // known if size == -1 and known else size for size in shape])
    if wanted is None or prod(wanted) != count or len(wanted) > limits.RANK:
        raise ValueError(f"{dims_text(operand.shape)} cannot take the shape {dims_text(shape)}")
    if wanted == operand.shape:
        return operand
    if isinstance(operand, Reshape):
        return build(operand.operands[0], shape=wanted)
    if isinstance(operand, View) and operand.contiguous:
        return operand._replace(shape=wanted, stride=layout.contiguous_stride(wanted))
    view = _as_view(operand, wanted) if isinstance(operand, View) else None
    return view or Reshape((operand,), wanted, operand.dtype)
