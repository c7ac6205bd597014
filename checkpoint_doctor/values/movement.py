"""A tensor's norm, and how far it is from its earlier self, read in blocks from both files."""

import math
from typing import NamedTuple

import numpy as np

from checkpoint_doctor.core.index import View
from checkpoint_doctor.values import gather
from checkpoint_doctor.values.arrays import Array, widened
from checkpoint_doctor.values.boxes import slabs
from checkpoint_doctor.values.engine import Engine

# Small enough for the float64 copies to stay in the processor's cache.
_MOST_ELEMENTS = 1 << 15


class Movement(NamedTuple):
    norm: float
    distance: float | None = None
    # The part of the distance that is at right angles to the earlier values.
    turned: float | None = None


def movement(view: View, earlier: View | None, engine: Engine) -> Movement:
    squares = old_squares = moved_squares = along = 0.0
    for box in slabs(view.shape, gather.slab_elements(view, earlier or view)):
        new_bits = gather.read_box(view, box, engine)
        old_bits = gather.read_box(earlier, box, engine, "second slab") if earlier else new_bits
        for start in range(0, len(new_bits), _MOST_ELEMENTS):
            part = slice(start, start + _MOST_ELEMENTS)
            with np.errstate(all="ignore"):
                new = widened(new_bits[part], view.dtype).astype(np.float64)
                squares += _dot(new, new)
                if earlier is not None:
                    old = widened(old_bits[part], earlier.dtype).astype(np.float64)
                    new -= old
                    old_squares += _dot(old, old)
                    moved_squares += _dot(new, new)
                    along += _dot(new, old)
    if earlier is None or not math.isfinite(moved_squares):
        return Movement(math.sqrt(squares))
    scaling = along / old_squares * along if old_squares and view.numel > 1 else 0.0
    turned = math.sqrt(max(0.0, moved_squares - scaling))
    return Movement(math.sqrt(squares), math.sqrt(moved_squares), turned)


def _dot(first: Array, second: Array) -> float:
    # `np.dot` would start BLAS's own threads inside each of ours.
    return float(np.einsum("i,i->", first, second))


def only_value(view: View) -> float:
    """Return the number in a tensor of one element."""
    return float(widened(gather.read_run(view, view.offset_elements, 1), view.dtype)[0])
