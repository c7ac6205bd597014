"""Computes all the bytes of an expression, in blocks."""

from collections.abc import Callable
from math import prod

from zlib_ng.zlib_ng import crc32, crc32_combine

from checkpoint_doctor.values import gather
from checkpoint_doctor.values.arrays import as_bytes, bits_type
from checkpoint_doctor.values.boxes import Box, slabs
from checkpoint_doctor.values.engine import Engine
from checkpoint_doctor.values.expression import BLOCK_ELEMENTS, Operand, fill, is_exact, leaves

Put = Callable[[int, memoryview], None]

_SHORTEST_GOOD_READ_BYTES = 2048


def produce(expression: Operand, put: Put, engine: Engine) -> int:
    """Hand each piece to `put`, with its offset in bytes. Returns the CRC of the whole."""
    shape, views = expression.shape, leaves(expression)
    if 0 in shape:
        return 0
    most = gather.slab_elements(
        *views, views[0]._replace(dtype=expression.dtype), scale=engine.scale
    )
    most = most if is_exact(expression) else min(most, BLOCK_ELEMENTS * engine.scale)
    transposed = any(len(v.shape) == 2 and v.stride[0] < v.stride[1] for v in views)
    if len(shape) == 2 and transposed and prod(shape) > most:
        read_bytes = most // shape[1] * views[0].dtype.size_bytes
        if read_bytes < _SHORTEST_GOOD_READ_BYTES:
            return _produce_by_tiles(expression, put, engine, most)
    crc = offset = 0
    for box in slabs(shape, most):
        data = _bytes_of(expression, box, engine)
        put(offset, data)
        crc = crc32(data, crc)
        offset += len(data)
    return crc


def _bytes_of(expression: Operand, box: Box, engine: Engine) -> memoryview:
    width = expression.dtype.size_bytes
    out = engine.buffer("slab", prod(box[1]) * width).view(bits_type(width))
    fill(expression, box, out.reshape(box[1]), engine)
    return as_bytes(out)


def _produce_by_tiles(expression: Operand, put: Put, engine: Engine, most_elements: int) -> int:
    """For a huge transposed matrix, where whole output rows would take millions of tiny reads."""
    (rows, columns), dtype = expression.shape, expression.dtype
    height = min(rows, 1 << (most_elements.bit_length() // 2 - 1))
    width = most_elements // height
    row_bytes = columns * dtype.size_bytes
    crc = 0
    for top in range(0, rows, height):
        row_crcs = [0] * min(height, rows - top)
        for left in range(0, columns, width):
            box = (top, left), (len(row_crcs), min(width, columns - left))
            data = _bytes_of(expression, box, engine)
            piece_bytes = len(data) // len(row_crcs)
            for row, row_crc in enumerate(row_crcs):
                piece = data[row * piece_bytes : (row + 1) * piece_bytes]
                put((top + row) * row_bytes + left * dtype.size_bytes, piece)
                row_crcs[row] = crc32(piece, row_crc)
        for row_crc in row_crcs:
            crc = crc32_combine(crc, row_crc, row_bytes)
    return crc
