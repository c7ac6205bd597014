"""Checks that chunks cover their tensor exactly once."""

from bisect import bisect_left
from itertools import product
from math import prod

from checkpoint_doctor.core import limits
from checkpoint_doctor.core.layout import Dims
from checkpoint_doctor.core.text import dims_text

# A corner and a size.
Box = tuple[Dims, Dims]


def tiling_problem(shape: Dims, boxes: list[Box]) -> str | None:
    """Cut the tensor along every chunk edge; each cell must then lie in exactly one chunk."""
    if any(len(dims) != len(shape) for box in boxes for dims in box):
        return "a chunk has another rank than the tensor"
    edges = [
        sorted({0, size, *(c[axis] + n for c, s in boxes for n in (0, s[axis]))})
        for axis, size in enumerate(shape)
    ]
    if any(cuts[-1] > size for cuts, size in zip(edges, shape, strict=True)):
        return "a chunk reaches outside the tensor"
    if prod(len(cuts) - 1 for cuts in edges) > limits.TENSORS:
        return "its chunks do not form a grid"
    covered: set[Dims] = set()
    for corner, size in boxes:
        spans = (
            cuts[bisect_left(cuts, start) : bisect_left(cuts, start + length)]
            for cuts, start, length in zip(edges, corner, size, strict=True)
        )
        for cell in product(*spans):
            if cell in covered:
                return f"its chunks overlap at {dims_text(cell)}"
            covered.add(cell)
    gap = next((c for c in product(*(cuts[:-1] for cuts in edges)) if c not in covered), None)
    return None if gap is None else f"its chunks leave a gap at {dims_text(gap)}"
