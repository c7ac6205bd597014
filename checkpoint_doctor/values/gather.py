"""Reads a strided view from its storage, in bounded memory."""

from collections.abc import Iterator
from math import prod

import numpy as np

from checkpoint_doctor.core import layout
from checkpoint_doctor.core.dtypes import DType, Kind
from checkpoint_doctor.core.index import View
from checkpoint_doctor.core.limits import MIB
from checkpoint_doctor.values.arrays import Array, bits_type
from checkpoint_doctor.values.boxes import Box, slabs
from checkpoint_doctor.values.engine import Engine

STAGING_BYTES = 2 * MIB
# A slab of a permuted view draws on all of its storage, so larger ones mean fewer reads.
PERMUTED_SLAB_BYTES = 16 * MIB
PLAIN_SLAB_BYTES = MIB
# Reading through a gap this small is cheaper than another system call.
_NEGLIGIBLE_GAP_BYTES = 8192


def cropped(view: View, box: Box) -> View:
    corner, size = box
    shift = sum(index * step for index, step in zip(corner, view.stride, strict=True))
    return view._replace(offset_elements=view.offset_elements + shift, shape=size)


def slab_elements(*views: View, scale: int = 1) -> int:
    is_plain = all(view.contiguous for view in views)
    budget = PLAIN_SLAB_BYTES * scale if is_plain else PERMUTED_SLAB_BYTES
    return budget // max(view.dtype.size_bytes for view in views)


def blocks(view: View, engine: Engine) -> Iterator[Array]:
    """Yield the bits of a view's values in row-major order. Each block reuses the last's memory."""
    for box in slabs(view.shape, slab_elements(view)):
        yield read_box(view, box, engine)


def repeats_its_range(view: View) -> bool:
    """Tell whether sliding windows visit their bytes so often that visiting all is pointless."""
    distinct = prod(layout.without_broadcast(view.shape, view.stride))
    return distinct > 8 * layout.span(view.shape, view.stride)


def distinct_values(view: View) -> View:
    """Return a view's elements without their repeats, in the order that is quickest to read."""
    if repeats_its_range(view):
        return view._replace(shape=(layout.span(view.shape, view.stride),), stride=(1,))
    distinct = view._replace(shape=layout.without_broadcast(view.shape, view.stride))
    return distinct.permuted(layout.memory_order(view.stride))


def read_box(view: View, box: Box, engine: Engine, purpose: str = "slab") -> Array:
    """Return one box of a view as flat little-endian bits."""
    part, dtype = cropped(view, box), view.dtype
    out = engine.buffer(purpose, part.numel * dtype.size_bytes).view(bits_type(dtype.size_bytes))
    gather(part, dtype, out.reshape(layout.squeezed(part.shape) or (1,)), engine)
    return out


def gather(view: View, dtype: DType, out: Array, engine: Engine) -> None:
    """Fill `out`, whose shape is the view's without its dimensions of size 1."""
    axes = [(size, step) for size, step in zip(view.shape, view.stride, strict=True) if size != 1]
    shape, stride = zip(*(axes or [(1, 1)]), strict=True)
    view = view._replace(shape=shape, stride=stride)
    if dtype is view.dtype and view.contiguous and out.flags.c_contiguous:
        _read_runs(view, 1, 0, out.reshape(-1))
    else:
        _gather_through_staging(view, dtype, out, engine)


def _gather_through_staging(view: View, dtype: DType, out: Array, engine: Engine) -> None:
    shape, stride, width = view.shape, view.stride, view.dtype.size_bytes
    axis = max(range(len(shape)), key=lambda a: stride[a] if shape[a] > 1 else -1)
    run = layout.span(layout.with_value(shape, axis, 1), stride)
    skips_gaps = shape[axis] > 1 and (stride[axis] - run) * width > _NEGLIGIBLE_GAP_BYTES
    staged_stride = layout.with_value(stride, axis, run) if skips_gaps else stride
    staged = layout.span(shape, staged_stride)
    most_bytes = STAGING_BYTES * engine.scale
    if staged * width > most_bytes:
        step = max(1, (most_bytes // width - run) // staged_stride[axis] + 1)
        for start in range(0, shape[axis], step):
            size = layout.with_value(shape, axis, min(step, shape[axis] - start))
            part = cropped(view, (layout.with_value((0,) * len(shape), axis, start), size))
            where = (*(slice(None),) * axis, slice(start, start + step))
            _gather_through_staging(part, dtype, out[where], engine)
        return
    staging = engine.buffer("staging", staged * width).view(bits_type(width))
    _read_runs(view, shape[axis] if skips_gaps else 1, stride[axis], staging)
    steps = [step * width * (size > 1) for size, step in zip(shape, staged_stride, strict=True)]
    engine.transfer(out, np.ndarray(shape, staging.dtype, staging, 0, steps), view.dtype, dtype)


def read_run(view: View, offset_elements: int, count: int) -> Array:
    """Return neighbouring elements of a view's storage, as the values that they mean."""
    run = np.empty(count, bits_type(view.dtype.size_bytes))
    _read_runs(view._replace(offset_elements=offset_elements), 1, 0, run)
    return run


def _read_runs(view: View, count: int, step_elements: int, into: Array) -> None:
    """Pack evenly spaced runs of the storage into a flat array, as the values that they mean."""
    assert view.storage is not None
    assert view.storage.data is not None
    width = view.dtype.size_bytes
    source, start = view.storage.data.base()
    start += view.offset_elements * width
    buffer = into.view(np.uint8).data
    run_bytes = len(buffer) // count
    for begin in range(0, len(buffer), run_bytes):
        source.read_into(start, buffer[begin : begin + run_bytes])
        start += step_elements * width
    if view.storage.big_endian or view.conj or view.neg:
        _apply_flags(view, into, view.storage.big_endian)


def _apply_flags(view: View, bits: Array, big_endian: bool) -> None:
    words = bits.view(bits_type(view.dtype.component.size_bytes))
    if big_endian:
        words.byteswap(inplace=True)
    sign = words.dtype.type(1 << (8 * words.itemsize - 1))
    if view.neg and view.dtype.kind is Kind.INTEGER:
        np.negative(words, out=words)
    elif view.neg:
        words ^= sign
    if view.conj and view.dtype.kind is Kind.COMPLEX:
        words[1::2] ^= sign
