"""Fills a file from its blueprint."""

from typing import NamedTuple

from zlib_ng.zlib_ng import crc32

from checkpoint_doctor.core.index import Storage, View
from checkpoint_doctor.core.limits import MIB
from checkpoint_doctor.core.progress import Advance
from checkpoint_doctor.files.sink import Sink
from checkpoint_doctor.formats.interface import Blueprint
from checkpoint_doctor.values.engine import Engine
from checkpoint_doctor.values.expression import expression_of
from checkpoint_doctor.values.interleaved import copy_interleaved
from checkpoint_doctor.values.produce import produce
from checkpoint_doctor.values.threads import run_all

_KERNEL_COPY_BYTES = 16 * MIB


class _Payload(NamedTuple):
    offset: int
    storage: Storage


def execute(
    blueprint: Blueprint, sink: Sink, crcs: dict[Storage, int], engine: Engine, advance: Advance
) -> None:
    """`crcs` has the checksums from reading the input, and gains those of all that is made here."""
    sink.reserve(blueprint.size_bytes)
    for offset, data in blueprint.headers:
        sink.put(offset, data)
    write_payloads(blueprint.payloads, sink, crcs, engine, advance, checksum=not blueprint.is_copy)
    for offset, data in blueprint.trailers(crcs):
        sink.put(offset, data)


def write_payloads(
    places: list[tuple[int, Storage]],
    sink: Sink,
    crcs: dict[Storage, int],
    engine: Engine,
    advance: Advance = lambda _: None,
    *,
    checksum: bool = True,
) -> None:
    def write(payload: _Payload, advance: Advance) -> None:
        offset, storage = payload
        if (expression := expression_of(storage)) is not None:

            def put(position: int, data: memoryview) -> None:
                sink.put(offset + position, data)
                advance(len(data))

            crcs[storage] = produce(expression, put, engine)
        elif storage in crcs or not checksum:
            _copy(payload, sink, engine, advance, checksum=False)
        else:
            crcs[storage] = _copy(payload, sink, engine, advance, checksum=True)

    payloads = _write_interleaved([_Payload(*p) for p in places], sink, crcs, engine, advance)
    size_bytes = sum(payload.storage.size_bytes for payload in payloads)
    run_all(write, payloads, engine.threads_for(size_bytes, len(payloads)), advance)


def _write_interleaved(
    payloads: list[_Payload], sink: Sink, crcs: dict[Storage, int], engine: Engine, advance: Advance
) -> list[_Payload]:
    """Write together what is cut from one storage, such as its columns. Returns the rest."""
    views = {v: p for p in payloads if isinstance(v := expression_of(p.storage), View)}
    offsets = {view: payload.offset for view, payload in views.items()}
    done = set()
    for view, crc in copy_interleaved(offsets, sink.put, engine, advance).items():
        crcs[views[view].storage] = crc
        done.add(views[view])
    return [payload for payload in payloads if payload not in done]


def _copy(
    payload: _Payload, sink: Sink, engine: Engine, advance: Advance, *, checksum: bool
) -> int:
    offset, storage = payload
    if storage.data is None:
        return 0
    source, base = storage.data.base()
    crc = done = 0
    in_kernel = not checksum
    while done < storage.size_bytes:
        count = min(
            _KERNEL_COPY_BYTES if in_kernel else source.block_bytes, storage.size_bytes - done
        )
        if in_kernel:
            in_kernel = sink.copy_in_kernel(source, base + done, offset + done, count)
            if not in_kernel:
                continue
        else:
            block = engine.buffer("scan", count).data
            source.read_into(base + done, block)
            sink.put(offset + done, block)
            crc = crc32(block, crc) if checksum else 0
        done += count
        advance(count)
    return crc
