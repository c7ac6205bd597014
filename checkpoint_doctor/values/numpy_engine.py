"""The CPU engine."""

from itertools import product

import numpy as np

from checkpoint_doctor.core.dtypes import DTYPES, DType
from checkpoint_doctor.values.arrays import Array, bits_type, widened
from checkpoint_doctor.values.cast import cast_bits
from checkpoint_doctor.values.engine import Engine, Numbers

_TILE = 256
# Rows a power of two apart compete for the same cache sets; padded rows do not.
_PADDING_BYTES = 64
_LARGE_BLOCK_BYTES = 12 << 20


class NumpyEngine(Engine):
    def __init__(self, jobs: int | None = None) -> None:
        super().__init__(jobs)
        # glibc gives freed memory back to the system, until it has seen a block this large freed.
        # A merge would otherwise spend half its time on page faults. This one is never touched.
        self.allocate(_LARGE_BLOCK_BYTES)

    def allocate(self, size_bytes: int) -> Array:
        return np.empty(size_bytes, np.uint8)

    def transfer(
        self, target: Array, source: Array, source_type: DType, target_type: DType
    ) -> None:
        if source_type is not target_type:
            source = cast_bits(source, source_type, target_type)
        moving = [axis for axis, step in enumerate(source.strides) if step]
        fastest = min(moving, key=lambda axis: source.strides[axis], default=source.ndim - 1)
        if fastest == source.ndim - 1 or min(source.shape[fastest], source.shape[-1]) < 64:
            np.copyto(target, source)
            return
        target, source = np.moveaxis(target, fastest, -2), np.moveaxis(source, fastest, -2)
        for outer in np.ndindex(source.shape[:-2]):
            self._transpose(target[outer], source[outer].T)

    def _transpose(self, target: Array, source: Array) -> None:
        row_bytes = _TILE * source.itemsize + _PADDING_BYTES
        scratch = self.buffer("tile", _TILE * row_bytes).view(source.dtype).reshape(_TILE, -1)
        for column, row in product(*(range(0, size, _TILE) for size in source.shape[::-1])):
            tile = source[row : row + _TILE, column : column + _TILE]
            padded = scratch[: tile.shape[0], : tile.shape[1]]
            padded[...] = tile
            target[column : column + _TILE, row : row + _TILE] = padded.T

    def load(self, bits: Array, source_type: DType, target_type: DType) -> Numbers:
        with np.errstate(all="ignore"):
            numbers = widened(bits.reshape(-1), source_type).astype(target_type.name, copy=False)
        return numbers.reshape(bits.shape)

    def store(self, target: Array, numbers: Numbers, target_type: DType) -> None:
        source_type = DTYPES[numbers.dtype.name]
        bits = np.asarray(numbers).reshape(-1).view(bits_type(source_type.size_bytes))
        if source_type is not target_type:
            bits = cast_bits(bits, source_type, target_type)
        target[...] = bits.reshape(target.shape)
