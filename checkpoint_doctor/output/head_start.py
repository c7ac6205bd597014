"""Writes an output while its input is first read, so that the disk gives each byte once.

The true plan needs the values, so this follows a forecast. What it wrote is used only if the true
plan puts the very same things in the very same places. Otherwise it is thrown away.
"""

import os
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import replace

from checkpoint_doctor.core.defects import DamageError
from checkpoint_doctor.core.index import Checkpoint, Storage, Tensor
from checkpoint_doctor.core.limits import MIB
from checkpoint_doctor.core.progress import Advance, Progress
from checkpoint_doctor.core.values import Scan
from checkpoint_doctor.files import atomic
from checkpoint_doctor.files.sink import Sink
from checkpoint_doctor.formats.interface import Blueprint
from checkpoint_doctor.output.destination import check_space
from checkpoint_doctor.output.execute import write_payloads
from checkpoint_doctor.values.engine import Engine
from checkpoint_doctor.values.expression import Operand, expression_of, leaves
from checkpoint_doctor.values.scan import scan

# What is computed from a batch finds its bytes still in the page cache.
BATCH_BYTES = 256 * MIB


def _content(storage: Storage) -> Storage | Operand:
    """Two plans make different storages for the same expression."""
    return expression_of(storage) or storage


class HeadStart:
    def __init__(self, forecast: Blueprint, beside: str) -> None:
        self._forecast = forecast
        self._crcs: dict[tuple[int, Storage | Operand], int] = {}
        check_space(os.path.dirname(os.path.abspath(beside)), forecast.size_bytes)
        with ExitStack() as stack:
            self.path = stack.enter_context(atomic.staging_path(beside))
            self.sink = Sink(self.path)
            stack.callback(self.sink.abandon)
            self.sink.reserve(forecast.size_bytes)
            self.discard = stack.pop_all().close

    def read(self, source: Checkpoint, engine: Engine, progress: Progress) -> Scan:
        """Scan the input. Its unchanged storages are written from the blocks that are scanned."""
        stored, result = set(source.storages), Scan()
        copied = {storage: at for at, storage in self._forecast.payloads if storage in stored}
        waiting = {
            (at, storage): {view.storage for view in leaves(expression)}
            for at, storage in self._forecast.payloads
            if storage not in copied and (expression := expression_of(storage)) is not None
        }
        crcs: dict[Storage, int] = {}

        def tee(storage: Storage, offset: int, block: memoryview) -> None:
            if storage in copied:
                self.sink.put(copied[storage] + offset, block)

        with progress("reading and writing", sum(s.size_bytes for s in stored)) as advance:

            @contextmanager
            def shared_bar(*_: object) -> Iterator[Advance]:
                yield advance

            for storages, tensors in _batches(source):
                found = scan(
                    storages, tensors, engine, always_checksum=True, progress=shared_bar, tee=tee
                )
                result.summaries |= found.summaries
                result.crcs |= found.crcs
                result.broken |= found.broken
                ready = [each for each, needs in waiting.items() if result.crcs.keys() >= needs]
                with suppress(DamageError):
                    write_payloads(ready, self.sink, crcs, engine)
                for at, storage in ready:
                    del waiting[at, storage]
                    if storage in crcs:
                        self._crcs[at, _content(storage)] = crcs[storage]
        scanned = (storage for storage in copied if storage in result.crcs)
        self._crcs |= {(copied[s], _content(s)): result.crcs[s] for s in scanned}
        return result

    def rest_of(self, blueprint: Blueprint, crcs: dict[Storage, int]) -> Blueprint | None:
        """Return what is left to write, and add to `crcs`. None if the forecast was wrong."""
        made = {(at, _content(storage)): storage for at, storage in blueprint.payloads}
        # A part that was begun and not finished may lie where the output has padding.
        places = [[(at, s.size_bytes) for at, s in b.payloads] for b in (blueprint, self._forecast)]
        is_alike = blueprint.size_bytes == self._forecast.size_bytes and places[0] == places[1]
        if not (is_alike and made.keys() >= self._crcs.keys()):
            return None
        crcs |= {made[place]: crc for place, crc in self._crcs.items()}
        rest = [
            (at, storage) for (at, what), storage in made.items() if (at, what) not in self._crcs
        ]
        return replace(blueprint, payloads=rest)


def _batches(source: Checkpoint) -> Iterator[tuple[list[Storage], list[Tensor]]]:
    """Yield each storage once, with the tensors whose values are then complete."""
    position = {storage: number for number, storage in enumerate(source.storages)}
    # A tensor of several storages must be scanned with all of them.
    if any(len(set(t.storages())) > 1 or t.view.storage not in position for t in source.tensors):
        yield list(position), list(source.tensors)
        return
    users: dict[Storage | None, list[Tensor]] = {}
    for tensor in source.tensors:
        users.setdefault(tensor.view.storage, []).append(tensor)
    batch, size_bytes = [], 0
    for left, storage in zip(range(len(position), 0, -1), position, strict=True):
        batch.append(storage)
        size_bytes += storage.size_bytes
        if size_bytes >= BATCH_BYTES or left == 1:
            yield batch, [tensor for each in batch for tensor in users.get(each, ())]
            batch, size_bytes = [], 0
