"""Boxes: the rectangular parts of a tensor in which values are read and computed."""

from collections.abc import Iterator
from itertools import product
from math import prod

from checkpoint_doctor.core import layout
from checkpoint_doctor.core.layout import Dims

# A corner and a size.
Box = tuple[Dims, Dims]


def whole(shape: Dims) -> Box:
    return (0,) * len(shape), shape


def with_axis(box: Box, axis: int, start: int, count: int) -> Box:
    return layout.with_value(box[0], axis, start), layout.with_value(box[1], axis, count)


def slabs(shape: Dims, most_elements: int) -> Iterator[Box]:
    """Cover a shape with boxes, in row-major order."""
    if 0 in shape:
        return
    if prod(shape) <= most_elements:
        yield whole(shape)
        return
    axis = next(a for a in range(len(shape)) if prod(shape[a + 1 :]) <= most_elements)
    inner = shape[axis + 1 :]
    step = most_elements // prod(inner)
    for outer in product(*map(range, shape[:axis])):
        for start in range(0, shape[axis], step):
            size = (*(1,) * axis, min(step, shape[axis] - start), *inner)
            yield (*outer, start, *(0,) * len(inner)), size


def boxes_between(shape: Dims, start: int, stop: int) -> Iterator[Box]:
    """Cover a range of row-major positions with boxes."""
    if not shape:
        yield (), ()
        return
    stride = layout.contiguous_stride(shape)
    while start < stop:
        corner = tuple(start // step % size for size, step in zip(shape, stride, strict=True))
        axis = next(
            a for a, step in enumerate(stride) if start % step == 0 and step <= stop - start
        )
        count = min(shape[axis] - corner[axis], (stop - start) // stride[axis])
        yield corner, (*(1,) * axis, count, *shape[axis + 1 :])
        start += count * stride[axis]
