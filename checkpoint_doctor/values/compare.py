"""Compares the values of two views of one shape."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from checkpoint_doctor.core.index import View
from checkpoint_doctor.values import gather
from checkpoint_doctor.values.arrays import Array, widened
from checkpoint_doctor.values.boxes import slabs
from checkpoint_doctor.values.engine import Engine

_MOST_ELEMENTS = 1 << 16


@dataclass(slots=True)
class Comparison:
    changed: int = 0
    largest_absolute: float = 0.0
    largest_relative: float = 0.0
    # Sums of squares. Those of the values are 0 if no value differs.
    squares_before: float = 0.0
    squares_after: float = 0.0
    squares_of_gaps: float = 0.0


def compare(
    first: View, second: View, engine: Engine, atol: float = 0.0, rtol: float = 0.0
) -> Comparison:
    """Count the elements with |second - first| > atol + rtol * |first|. NaN equals NaN."""
    result, skipped = Comparison(), set[int]()
    same_type = first.dtype is second.dtype
    for at, (a, b) in enumerate(_blocks(first, second, engine)):
        if same_type and a.tobytes() == b.tobytes():
            skipped.add(at)
        elif first.dtype.is_number and second.dtype.is_number:
            with np.errstate(all="ignore"):
                _add(result, widened(a, first.dtype), widened(b, second.dtype), atol, rtol)
        else:
            result.changed += int(np.count_nonzero(a != b)) if same_type else len(a)
    # Equal tensors are the usual case, and should not pay for their norms.
    if skipped and result.squares_of_gaps:
        for at, (a, _) in enumerate(_blocks(first, second, engine)):
            squares = _squares(widened(a, first.dtype)) if at in skipped else 0.0
            result.squares_before += squares
            result.squares_after += squares
    return result


def _blocks(first: View, second: View, engine: Engine) -> Iterator[tuple[Array, Array]]:
    for box in slabs(first.shape, gather.slab_elements(first, second)):
        before = gather.read_box(first, box, engine)
        after = gather.read_box(second, box, engine, "second slab")
        for start in range(0, len(before), _MOST_ELEMENTS):
            yield before[start : start + _MOST_ELEMENTS], after[start : start + _MOST_ELEMENTS]


def _squares(values: Array) -> float:
    """Of the finite values. A change to or from another makes the gap infinite."""
    sizes = np.abs(values) if values.dtype.kind == "c" else values
    total = float(np.einsum("i,i", sizes, sizes, dtype=np.float64))
    if not np.isfinite(total) and not np.isfinite(sizes).all():
        return _squares(sizes[np.isfinite(sizes)])
    return total


def _add(result: Comparison, before: Array, after: Array, atol: float, rtol: float) -> None:
    result.squares_before += _squares(before)
    result.squares_after += _squares(after)
    differs = (before != after) & ~(np.isnan(before) & np.isnan(after))
    if not differs.any():
        return
    if not differs.all():
        before, after = before[differs], after[differs]
    wide = np.result_type(before, after, np.float64)
    size = np.abs(before.astype(wide))
    gap = np.abs(after.astype(wide) - before)
    if before.dtype.kind in "iu" and after.dtype.kind in "iu":
        # Large integers that differ can be equal as floats.
        gap = np.maximum(gap, 1)
    gap[np.isnan(gap)] = np.inf
    result.squares_of_gaps += float(np.einsum("i,i", gap, gap, dtype=np.float64))
    result.changed += int(np.count_nonzero(np.isinf(gap) | ~(gap <= atol + rtol * size)))
    result.largest_absolute = max(result.largest_absolute, float(gap.max()))
    relative = np.nan_to_num(gap / size, nan=np.inf, posinf=np.inf)
    result.largest_relative = max(result.largest_relative, float(relative.max()))
