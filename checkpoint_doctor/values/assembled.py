"""A tensor that is stored as chunks, read as if it were one contiguous storage."""

from collections.abc import Iterator
from math import prod
from typing import Any

import numpy as np

from checkpoint_doctor.core import layout
from checkpoint_doctor.core.dtypes import DType
from checkpoint_doctor.core.index import View
from checkpoint_doctor.core.layout import Dims
from checkpoint_doctor.core.source import ByteSource
from checkpoint_doctor.values.arrays import Array, bits_type
from checkpoint_doctor.values.gather import Box, cropped, gather
from checkpoint_doctor.values.numpy_engine import NumpyEngine

# Apart from the caller's engine, whose staging buffer may be the very one that we are filling.
_ENGINE = NumpyEngine(1)


class Assembled(ByteSource):
    """The chunks, each given with its corner, must tile the shape. Reads are of whole elements."""

    def __init__(self, shape: Dims, dtype: DType, chunks: list[tuple[Dims, View]]) -> None:
        self.size_bytes = prod(shape) * dtype.size_bytes
        self._shape = shape
        self._dtype = dtype
        self._chunks = chunks

    @property
    def block_bytes(self) -> int:
        return 1 << 23

    def read_into(self, offset: int, buffer: memoryview) -> None:
        width = self._dtype.size_bytes
        flat = np.frombuffer(buffer, bits_type(width))
        first, done = offset // width, 0
        for box in _boxes_between(self._shape, first, first + len(flat)):
            count = prod(box[1])
            self._fill(box, flat[done : done + count].reshape(box[1]))
            done += count

    def _fill(self, box: Box, out: Array) -> None:
        corner, size = np.array(box, dtype=np.int64)
        for chunk_corner, view in self._chunks:
            low = np.maximum(corner, chunk_corner).astype(np.int64)
            high = np.minimum(corner + size, np.add(chunk_corner, view.shape)).astype(np.int64)
            if (low < high).all():
                within = np.subtract(low, chunk_corner).astype(np.int64)
                part = cropped(view, (tuple(within.tolist()), tuple((high - low).tolist())))
                where: Any = (*map(slice, low - corner, high - corner), ...)
                target = out[where].squeeze()
                gather(part, self._dtype, np.atleast_1d(target), _ENGINE)


def _boxes_between(shape: Dims, start: int, stop: int) -> Iterator[Box]:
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
