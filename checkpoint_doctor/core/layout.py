"""Arithmetic on shapes and strides. Strides count elements, as in torch."""

from functools import lru_cache
from math import prod

Dims = tuple[int, ...]

# Checkpoints repeat a few layouts many times.
_CACHE_SIZE = 4096
_LARGEST_ENUMERATED_SPAN = 1 << 24


@lru_cache(_CACHE_SIZE)
def contiguous_stride(shape: Dims) -> Dims:
    stride, step = [], 1
    for size in reversed(shape):
        stride.append(step)
        step *= max(size, 1)
    return tuple(reversed(stride))


def column_major_stride(shape: Dims) -> Dims:
    """Return the stride of an array in Fortran's order."""
    return contiguous_stride(shape[::-1])[::-1]


def same_layout(shape: Dims, first: Dims, second: Dims) -> bool:
    """Compare strides as torch does: empty tensors and dimensions of size 1 never count."""
    return 0 in shape or all(
        size == 1 or a == b for size, a, b in zip(shape, first, second, strict=True)
    )


@lru_cache(_CACHE_SIZE)
def is_contiguous(shape: Dims, stride: Dims) -> bool:
    return same_layout(shape, stride, contiguous_stride(shape))


def memory_order(stride: Dims) -> Dims:
    """Return the axes from the slowest in memory to the fastest."""
    return tuple(sorted(range(len(stride)), key=lambda axis: -stride[axis]))


def pick(values: Dims, axes: Dims) -> Dims:
    return tuple(values[axis] for axis in axes)


def inverse(axes: Dims) -> Dims:
    """Return the permutation that undoes this one."""
    return tuple(sorted(range(len(axes)), key=axes.__getitem__))


def with_value(values: Dims, axis: int, value: int) -> Dims:
    return (*values[:axis], value, *values[axis + 1 :])


@lru_cache(_CACHE_SIZE)
def is_dense(shape: Dims, stride: Dims) -> bool:
    """Tell whether some order of the axes is contiguous: no gaps and no overlap."""
    order = memory_order(stride)
    return is_contiguous(pick(shape, order), pick(stride, order))


def is_channels_last(shape: Dims, stride: Dims) -> bool:
    if len(shape) not in (4, 5):
        return False
    order = (0, *range(2, len(shape)), 1)
    return is_contiguous(pick(shape, order), pick(stride, order))


@lru_cache(_CACHE_SIZE)
def span(shape: Dims, stride: Dims) -> int:
    """Count the elements from a view's first to its last, gaps included."""
    if 0 in shape:
        return 0
    return 1 + sum((size - 1) * step for size, step in zip(shape, stride, strict=True))


def without_broadcast(shape: Dims, stride: Dims) -> Dims:
    """Return the shape with each repeated axis cut to one element."""
    return tuple(
        min(size, 1) if step == 0 else size for size, step in zip(shape, stride, strict=True)
    )


@lru_cache(_CACHE_SIZE)
def overlaps(shape: Dims, stride: Dims) -> bool:
    """Tell whether two elements of a view share memory."""
    if 0 in shape:
        return False
    axes = sorted((step, size) for size, step in zip(shape, stride, strict=True) if size > 1)
    reach = 0
    for step, size in axes:
        if step <= reach:
            break
        reach += step * (size - 1)
    else:
        return False
    if axes[0][0] == 0 or prod(shape) > span(shape, stride):
        return True
    # Interleaved axes may or may not collide; only counting tells.
    return span(shape, stride) <= _LARGEST_ENUMERATED_SPAN and _count_cells(axes) < prod(shape)


def _count_cells(axes: list[tuple[int, int]]) -> int:
    cells = 1
    for step, size in axes:
        copies = 1
        while copies < size:
            more = min(copies, size - copies)
            cells |= cells << (more * step)
            copies += more
    return cells.bit_count()


def squeezed(shape: Dims) -> Dims:
    return tuple(size for size in shape if size != 1)


def as_dims(value: object) -> Dims | None:
    """Return a file's list of sizes as a tuple, or None unless all are whole and not negative."""
    if not isinstance(value, tuple | list):
        return None
    for size in value:
        if type(size) is not int or size < 0:
            return None
    return tuple(value)
