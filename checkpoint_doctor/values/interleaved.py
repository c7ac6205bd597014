"""Reads views that are interleaved in one storage, such as its columns, in one pass.

Each of them spans nearly the whole storage, so reading them one by one would read it that often.
"""

from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import dataclass, field

import numpy as np
from zlib_ng.zlib_ng import crc32, crc32_combine

from checkpoint_doctor.core import layout
from checkpoint_doctor.core.index import Storage, View
from checkpoint_doctor.core.limits import MIB
from checkpoint_doctor.core.progress import Advance
from checkpoint_doctor.core.values import Summary
from checkpoint_doctor.values import gather
from checkpoint_doctor.values.arrays import Array, as_bytes, bits_type
from checkpoint_doctor.values.engine import Engine
from checkpoint_doctor.values.summarize import summarize
from checkpoint_doctor.values.threads import run_all

BAND_BYTES = 14 * MIB
_LONGEST_ROW_BYTES = 2 * MIB
_FEWEST_VIEWS = 3


@dataclass(slots=True)
class Band:
    """The rows, of each view, that begin within one stretch of the storage."""

    storage: Storage
    parts: dict[View, View] = field(default_factory=dict)
    summaries: dict[View, Summary] = field(default_factory=dict)


def into_bands(views: Iterable[View]) -> tuple[list[Band], list[View]]:
    """Return bands for the views that gain by them, and the other views."""
    candidates: dict[Storage, dict[View, View]] = {}
    others = []
    for view in views:
        ordered = _in_rows(view)
        if view.storage is None or ordered is None:
            others.append(view)
        else:
            candidates.setdefault(view.storage, {})[view] = ordered
    bands: list[Band] = []
    for storage, found in candidates.items():
        if len(found) < _FEWEST_VIEWS:
            others += found
        else:
            bands += _bands(storage, found)
    return bands, others


def _in_rows(view: View) -> View | None:
    """Return the view with its widest step first, if its rows are short and do not overlap."""
    distinct = gather.distinct_values(view)
    axes = [axis for axis, size in enumerate(distinct.shape) if size > 1]
    if view.neg or view.conj or not axes:
        return None
    ordered = distinct.permuted(tuple(axes))
    row_elements = layout.span(ordered.shape[1:], ordered.stride[1:])
    is_short = row_elements * view.dtype.size_bytes <= _LONGEST_ROW_BYTES
    are_apart = ordered.numel // ordered.shape[0] <= row_elements <= ordered.stride[0]
    return ordered if is_short and are_apart else None


def _bands(storage: Storage, views: dict[View, View]) -> list[Band]:
    bands: dict[int, Band] = {}
    for view, ordered in views.items():
        rows, step, width = ordered.shape[0], ordered.stride[0], view.dtype.size_bytes
        row = 0
        while row < rows:
            offset = ordered.offset_elements + row * step
            number = offset * width // BAND_BYTES
            count = min(
                rows - row, -((offset * width - (number + 1) * BAND_BYTES) // (step * width))
            )
            part = ordered._replace(offset_elements=offset, shape=(count, *ordered.shape[1:]))
            bands.setdefault(number, Band(storage)).parts[view] = part
            row += count
    return [bands[number] for number in sorted(bands)]


def _values_in(band: Band, engine: Engine) -> Iterator[tuple[View, Array]]:
    """Yield each view's part as flat little-endian bits. Each reuses the memory of the last."""
    assert band.storage.data is not None
    ranges = [part.byte_range for part in band.parts.values()]
    start, stop = min(first for first, _ in ranges), max(last for _, last in ranges)
    block = engine.buffer("slab", stop - start)
    band.storage.data.read_into(start, block.data)
    for (view, part), (first, _) in zip(band.parts.items(), ranges, strict=True):
        width = view.dtype.size_bytes
        steps = [step * width for step in part.stride]
        bits = engine.buffer("band", part.size_bytes).view(bits_type(width))
        bits.reshape(part.shape)[...] = np.ndarray(
            part.shape, bits.dtype, block, first - start, steps
        )
        if band.storage.big_endian:
            bits.view(bits_type(view.dtype.component.size_bytes)).byteswap(inplace=True)
        yield view, bits


def summarize_band(band: Band, engine: Engine, advance: Advance) -> None:
    for view, bits in _values_in(band, engine):
        band.summaries[view] = summarize(bits, view.dtype)
    advance(0)


def copy_interleaved(
    offsets: Mapping[View, int],
    put: Callable[[int, memoryview], None],
    engine: Engine,
    advance: Advance,
) -> dict[View, int]:
    """Put the views that gain by it at their offsets, in row-major order. Returns their CRCs."""
    bands = into_bands(view for view in offsets if _is_read_in_order(view))[0]
    pieces: dict[View, list[tuple[int, int, int]]] = {}

    def copy(band: Band, advance: Advance) -> None:
        for view, bits in _values_in(band, engine):
            part, data = band.parts[view], as_bytes(bits)
            row = (part.offset_elements - view.offset_elements) // part.stride[0]
            start = row * len(data) // part.shape[0]
            put(offsets[view] + start, data)
            pieces.setdefault(view, []).append((start, crc32(data), len(data)))
            advance(len(data))

    size_bytes = sum(part.size_bytes for band in bands for part in band.parts.values())
    run_all(copy, bands, engine.threads_for(size_bytes, len(bands)), advance)
    crcs = dict.fromkeys(pieces, 0)
    for view, parts in pieces.items():
        for _start, crc, length in sorted(parts):
            crcs[view] = crc32_combine(crcs[view], crc, length)
    return crcs


def gain_by_one_pass(views: Iterable[View]) -> list[View]:
    """Return the views that `copy_interleaved` would copy."""
    bands = into_bands(filter(_is_read_in_order, views))[0]
    return list(dict.fromkeys(view for band in bands for view in band.parts))


def _is_read_in_order(view: View) -> bool:
    ordered = None if view.contiguous or 0 in view.shape else _in_rows(view)
    axes = tuple(axis for axis, size in enumerate(view.shape) if size > 1)
    return ordered is not None and ordered == view.permuted(axes)
