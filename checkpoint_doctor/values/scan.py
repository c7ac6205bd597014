"""One pass over every byte, for checksums and values together."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from functools import reduce

from zlib_ng.zlib_ng import crc32, crc32_combine

from checkpoint_doctor.core.defects import DamageError
from checkpoint_doctor.core.index import Form, Storage, Tensor, View
from checkpoint_doctor.core.limits import MIB
from checkpoint_doctor.core.progress import Advance, Progress, silent
from checkpoint_doctor.core.values import Scan, Summary
from checkpoint_doctor.values import gather
from checkpoint_doctor.values.engine import Engine
from checkpoint_doctor.values.interleaved import Band, into_bands, summarize_band
from checkpoint_doctor.values.summarize import summarize
from checkpoint_doctor.values.threads import run_all

_SEGMENT_BYTES = 32 * MIB

# Is shown each block that is read, with its storage and its offset there.
Tee = Callable[[Storage, int, memoryview], None]
_Stretch = tuple[int, int, View]


@dataclass(slots=True)
class _Segment:
    """Part of a storage, with the byte ranges of the views that fill their range."""

    storage: Storage
    start: int
    stop: int
    stretches: list[_Stretch]
    checksum: bool
    crc: int = 0
    summaries: dict[View, Summary] = field(default_factory=dict)


def value_views(tensor: Tensor) -> list[View]:
    """Return the views that hold a tensor's readable numbers."""
    views = (tensor.view,) if tensor.form is Form.DENSE else tensor.parts
    return [view for view in views if view.dtype.is_number and view.readable]


def scan(
    storages: Iterable[Storage],
    tensors: Iterable[Tensor],
    engine: Engine,
    *,
    always_checksum: bool = False,
    progress: Progress = silent,
    label: str = "reading",
    tee: Tee | None = None,
) -> Scan:
    result = Scan()
    stretches: dict[Storage | None, list[_Stretch]] = {}
    scattered = []
    for view in dict.fromkeys(view for tensor in tensors for view in value_views(tensor)):
        if 0 not in view.shape and _fills_its_range(view):
            stretches.setdefault(view.storage, []).append((*view.byte_range, view))
        elif 0 not in view.shape:
            scattered.append(view)
    segments = [
        segment
        for storage in storages
        if storage.complete
        for segment in _segments(storage, stretches.get(storage, []), always_checksum)
    ]

    bands, scattered = into_bands(scattered)

    def work(job: _Segment | Band | View, advance: Advance) -> None:
        try:
            if isinstance(job, _Segment):
                _read_segment(job, engine, advance, tee)
            elif isinstance(job, Band):
                summarize_band(job, engine, advance)
            else:
                result.summaries[job] = _summarize_scattered(job, engine, advance)
        except DamageError as error:
            assert job.storage is not None
            result.broken[job.storage] = error.defect.message

    total_bytes = sum(segment.stop - segment.start for segment in segments)
    jobs: list[_Segment | Band | View] = [*segments, *bands, *scattered]
    with progress(label, total_bytes) as advance:
        run_all(work, jobs, engine.threads_for(total_bytes, len(segments)), advance)
    for segment in segments:
        _collect(segment, result)
    for band in bands:
        _merge(band.summaries, result)
    return result


def _fills_its_range(view: View) -> bool:
    assert view.storage is not None
    if view.storage.big_endian or view.neg:
        return False
    return view.contiguous or gather.distinct_values(view).contiguous


def _segments(storage: Storage, stretches: list[_Stretch], always_checksum: bool) -> list[_Segment]:
    if storage.data is None:
        return []
    size = storage.size_bytes
    step = max(size, 1) if storage.data.sequential else _SEGMENT_BYTES
    checksum = always_checksum or storage.crc is not None
    stretches.sort(key=lambda stretch: stretch[0])
    return [
        _Segment(storage, start, min(start + step, size), stretches, checksum)
        for start in range(0, max(size, 1), step)
    ]


def _read_segment(segment: _Segment, engine: Engine, advance: Advance, tee: Tee | None) -> None:
    assert segment.storage.data is not None
    source, base = segment.storage.data.base()
    waiting = [stretch for stretch in reversed(segment.stretches) if stretch[1] > segment.start]
    active: list[_Stretch] = []
    summaries = segment.summaries
    for start in range(segment.start, segment.stop, source.block_bytes):
        stop = min(start + source.block_bytes, segment.stop)
        block = engine.buffer("scan", stop - start)
        source.read_into(base + start, block.data)
        if tee is not None:
            tee(segment.storage, start, block.data)
        if segment.checksum:
            segment.crc = crc32(block.data, segment.crc)
        while waiting and waiting[-1][0] < stop:
            active.append(waiting.pop())
        for first, last, view in active:
            found = summarize(block[max(first - start, 0) : last - start], view.dtype)
            known = summaries.get(view)
            summaries[view] = found if known is None else known.merged(found)
        active = [stretch for stretch in active if stretch[1] > stop]
        advance(stop - start)


def _summarize_scattered(view: View, engine: Engine, advance: Advance) -> Summary:
    summary = Summary()
    for block in gather.blocks(gather.distinct_values(view), engine):
        summary = summary.merged(summarize(block, view.dtype))
        advance(0)
    return summary


def _collect(segment: _Segment, result: Scan) -> None:
    storage = segment.storage
    if segment.checksum and storage not in result.broken:
        size = segment.stop - segment.start
        before = result.crcs.get(storage)
        result.crcs[storage] = (
            segment.crc if before is None else crc32_combine(before, segment.crc, size)
        )
    _merge(segment.summaries, result)


def _merge(summaries: dict[View, Summary], result: Scan) -> None:
    for view, summary in summaries.items():
        known = result.summaries.get(view)
        result.summaries[view] = summary if known is None else known.merged(summary)


def summary_of(tensor: Tensor, result: Scan) -> Summary | None:
    views = [view for view in value_views(tensor) if view in result.summaries]
    if tensor.form is not Form.DENSE:
        # Indices and zero points say nothing about the values.
        views = [view for view in views if view.dtype is tensor.view.dtype]
    return reduce(Summary.merged, (result.summaries[view] for view in views)) if views else None
