"""Makes the bytes of a planned storage."""

from collections.abc import Callable

from zlib_ng.zlib_ng import crc32, crc32_combine

from checkpoint_doctor.core import layout
from checkpoint_doctor.core.index import Recipe
from checkpoint_doctor.values import gather
from checkpoint_doctor.values.arrays import as_bytes
from checkpoint_doctor.values.engine import Engine

Put = Callable[[int, memoryview], None]

_SHORTEST_GOOD_READ_BYTES = 2048


def produce(recipe: Recipe, put: Put, engine: Engine) -> int:
    """Hand each piece to `put`, with its offset in bytes. Returns the CRC of the whole."""
    view, dtype = recipe
    most = gather.slab_elements(view, view._replace(dtype=dtype))
    if len(view.shape) == 2 and view.stride[0] < view.stride[1] and view.numel > most:
        read_bytes = most // view.shape[1] * view.dtype.size_bytes
        if read_bytes < _SHORTEST_GOOD_READ_BYTES:
            return _produce_by_tiles(recipe, put, engine, most)
    crc = offset = 0
    for box in gather.slabs(view.shape, most):
        data = as_bytes(gather.read_box(view, box, dtype, engine))
        put(offset, data)
        crc = crc32(data, crc)
        offset += len(data)
    return crc


def _produce_by_tiles(recipe: Recipe, put: Put, engine: Engine, most_elements: int) -> int:
    """For a huge transposed matrix, where whole output rows would take millions of tiny reads."""
    view, dtype = recipe
    rows, columns = view.shape
    height = min(rows, 1 << (most_elements.bit_length() // 2 - 1))
    width = most_elements // height
    row_bytes = layout.contiguous_stride(view.shape)[0] * dtype.size_bytes
    crc = 0
    for top in range(0, rows, height):
        row_crcs = [0] * min(height, rows - top)
        for left in range(0, columns, width):
            box = (top, left), (len(row_crcs), min(width, columns - left))
            data = as_bytes(gather.read_box(view, box, dtype, engine))
            piece_bytes = len(data) // len(row_crcs)
            for row, row_crc in enumerate(row_crcs):
                piece = data[row * piece_bytes : (row + 1) * piece_bytes]
                put((top + row) * row_bytes + left * dtype.size_bytes, piece)
                row_crcs[row] = crc32(piece, row_crc)
        for row_crc in row_crcs:
            crc = crc32_combine(crc, row_crc, row_bytes)
    return crc
