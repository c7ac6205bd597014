"""An output that can be read although it was never written, so that a dry run judges the very
bytes that the real run would.
"""

import posixpath
from bisect import bisect_right
from collections.abc import Iterable, Mapping
from typing import Self

from checkpoint_doctor.core.index import Checkpoint, Storage
from checkpoint_doctor.core.progress import Progress
from checkpoint_doctor.core.source import ByteSource, Joined, MemoryBytes
from checkpoint_doctor.core.values import Scan
from checkpoint_doctor.files.place import Place
from checkpoint_doctor.formats.interface import Blueprint
from checkpoint_doctor.formats.zips.archive import crc_of
from checkpoint_doctor.output.blueprint import FolderBlueprint
from checkpoint_doctor.output.verify import counterparts
from checkpoint_doctor.values.computed import stored_source
from checkpoint_doctor.values.probe import Probe
from checkpoint_doctor.values.reading import read_values
from checkpoint_doctor.values.scan import value_views

# Stands in for the checksum of values that are not computed yet. Zero would mean none.
_SOME_CRC = 1


class _Unwritten(ByteSource):
    def __init__(self, blueprint: Blueprint, crcs: Mapping[Storage, int]) -> None:
        def checksum(storage: Storage) -> int:
            # Bytes in memory describe the tensors, and a reader checks them at once.
            if isinstance(storage.data, MemoryBytes | Joined):
                return crc_of(storage.data)
            return crcs.get(storage, _SOME_CRC)

        trailers = blueprint.trailers({s: checksum(s) for _, s in blueprint.payloads})
        parts: dict[int, tuple[ByteSource, int]] = {
            offset: (MemoryBytes(data), len(data))
            for offset, data in (*blueprint.headers, *trailers)
            if data
        }
        parts |= {
            at: (s.data, s.size_bytes) for at, s in blueprint.payloads if s.data and s.size_bytes
        }
        self.size_bytes, self._parts, self._starts = blueprint.size_bytes, parts, sorted(parts)

    def read_into(self, offset: int, buffer: memoryview) -> None:
        while buffer:
            start = self._starts[bisect_right(self._starts, offset) - 1]
            source, size_bytes = self._parts[start]
            count = min(len(buffer), start + size_bytes - offset)
            assert count > 0
            source.read_into(offset - start, buffer[:count])
            offset, buffer = offset + count, buffer[count:]


class _UnwrittenPlace(Place):
    def __init__(self, files: Mapping[str, ByteSource], path: str) -> None:
        self._files, self.label, self.address = files, path, path

    def child(self, name: str) -> Self:
        return type(self)(self._files, posixpath.join(self.label, name))

    def parent(self) -> Self:
        return type(self)(self._files, posixpath.dirname(self.label))

    def exists(self) -> bool:
        return self.label in self._files or self.is_folder()

    def is_folder(self) -> bool:
        return bool(self._entries())

    def _entries(self) -> Iterable[str]:
        start = posixpath.join(self.label, "")
        return {n[len(start) :].partition("/")[0] for n in self._files if n.startswith(start)}

    def open(self) -> ByteSource:
        return self._files[self.label]

    def ensure_unchanged(self) -> None:
        """The input is watched where it was opened."""

    def close(self) -> None:
        """Nothing was opened."""


def unwritten(output: Blueprint | FolderBlueprint, crcs: Mapping[Storage, int]) -> Place:
    """Return the place of the file that a loader would open first."""
    folder = (
        output if isinstance(output, FolderBlueprint) else FolderBlueprint("out", {"out": output})
    )
    files = {name: _Unwritten(blueprint, crcs) for name, blueprint in folder.files.items()}
    return _UnwrittenPlace(files, folder.entry)


def foreseen_values(
    planned: Checkpoint, preview: Checkpoint, known: Probe, progress: Progress
) -> Probe:
    """Read only those values of which the input's scan does not tell already."""
    summaries, unknown = {}, []
    for old, new in counterparts(planned, preview):
        for ours, theirs in zip(value_views(old), value_views(new), strict=False):
            summary = known.scan.summaries.get(stored_source(ours))
            # How many NaNs there are depends on the layout, if elements share memory.
            if summary is not None and summary.finite:
                summaries[theirs] = summary
            elif theirs.numel:
                unknown.append(new)
    if unknown := list(dict.fromkeys(unknown)):
        read = read_values(preview, known.engine, progress, tensors=unknown, label="computing")
        summaries |= read.scan.summaries
    return Probe(Scan(summaries), known.engine)
