"""Remembers the files that a program has read, to trace a later load, weight or error to one."""

from __future__ import annotations

from collections import deque
from dataclasses import dataclass, field
from typing import NamedTuple

import torch

from ..tensors import memory_of, shape_of
from . import contents, lines
from .events import Contents, Line, Misuse, OutdatedLayer, Stack, WatchedCall
from .outline import tensors_in
from .samples import Sample, is_traced, sample_of, with_casts

_REMEMBERED_FILES = 64
_COUNTERS = ("epoch", "step", "global_step", "iteration", "iter", "iter_num")


class Stored(NamedTuple):
    """A tensor of a file, in the dict at `place`."""

    place: str
    name: str
    shape: tuple[int, ...]
    sample: Sample

    @property
    def key(self) -> str:
        return f"{self.place}/{self.name}" if self.place else self.name


@dataclass(eq=False)
class Read:
    path: str
    # Numbers alone: a reference, even a weak one, would change what can be freed or swapped.
    memories: frozenset[object]
    shapes: frozenset[object]
    site: Line
    stack: Stack
    contents: Contents
    # Both empty unless it holds weights. The second has each sample in every dtype.
    tensors: list[Stored] = field(default_factory=list)
    by_sample: dict[Sample, Stored] = field(default_factory=dict)
    # Its entries such as `epoch` and `step`.
    counters: dict[str, int] = field(default_factory=dict)
    # Whether `load_state_dict` was given some of it.
    is_used: bool = False
    # The samples that some model was seen to have.
    placed: set[Sample] = field(default_factory=set)
    # The tokens of those models.
    holders: set[str] = field(default_factory=set)


class Sources:
    def __init__(self) -> None:
        # The latest first.
        self.reads: deque[Read] = deque(maxlen=_REMEMBERED_FILES)

    def add(self, path: str, loaded: object, stack: Stack) -> Read:
        found, site = list(tensors_in(loaded)), lines.site(stack)
        # A dataset's files would push the checkpoint out.
        earlier = [read for read in self.reads if read.site == site and not read.tensors]
        if len(earlier) >= _REMEMBERED_FILES // 8:
            self.reads.remove(earlier[-1])
        held = contents.outline(loaded)
        read = Read(path, *_marks([tensor for *_, tensor in found]), site, stack, held)
        if any(part["kind"] in ("weights", "module") for part in held.values()) and not is_traced():
            for place, name, tensor in found:
                if sample := sample_of(tensor):
                    read.tensors.append(stored := Stored(place, name, tuple(tensor.shape), sample))
                    for cast in with_casts(sample):
                        read.by_sample.setdefault(cast, stored)
        if isinstance(loaded, dict):
            entries = ((name, dict.get(loaded, name)) for name in _COUNTERS)
            read.counters = {name: count for name, count in entries if type(count) is int}
        self.reads.appendleft(read)
        return read

    def with_weights(self) -> list[Read]:
        return [read for read in list(self.reads) if read.tensors]

    def reads_of(self, path: str | None) -> list[Read]:
        return [read for read in list(self.reads) if read.path == path]

    def place_of(self, path: str | None, state: object) -> str | None:
        """Return where in its file a state dict lay, unless that is the top or it was edited."""
        keys = list(map(str, state)) if isinstance(state, dict) else None
        parts = (item for read in self.reads_of(path) for item in read.contents.items())
        at = next((at for at, part in parts if keys and part["keys"] == keys), None)
        return "/".join(at or ()) or None

    def misuse(self, error: BaseException, attempt: WatchedCall) -> Misuse | OutdatedLayer | None:
        """Return the event for an error that comes of what one of these files holds."""
        for read in list(self.reads):
            of_this_file: WatchedCall = {**attempt, "path": read.path}
            if found := contents.misuse(error, read.contents, read.site, of_this_file):
                return found
        return None

    def path_of(self, state: object) -> str | None:
        memories, shapes = _marks([tensor for *_, tensor in tensors_in(state)])
        # A program may join a base and an adapter. The dict is then mostly the base's.
        sharing = [read for read in self.reads if not memories.isdisjoint(read.memories)]
        read = max(sharing, key=lambda read: len(memories & read.memories), default=None)
        for other in sharing:
            other.is_used = True
        latest = next((read for read in self.reads if read.shapes), None)
        if not shapes and self.reads:
            is_its = any(part["keys"] == [] for part in self.reads[0].contents.values())
            return self.reads[0].path if is_its else None
        if read is None and latest is not None and not latest.is_used:
            # A program may convert each tensor, and then only the shapes tell where they are from.
            read = latest if 2 * len(shapes & latest.shapes) > len(shapes) else None
        if read is None:
            return None
        read.is_used = True
        return read.path


def _marks(tensors: list[torch.Tensor]) -> tuple[frozenset[object], frozenset[object]]:
    return (
        frozenset((memory_of(tensor), shape_of(tensor)) for tensor in tensors),
        frozenset(map(shape_of, tensors)),
    )
