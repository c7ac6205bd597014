"""Remembers the files that a program has read, to trace a later load or error to one."""

from __future__ import annotations

from collections import deque
from dataclasses import dataclass
from typing import Any

import torch

from ..tensors import memory_of, shape_of
from . import contents, lines, merges
from .outline import tensors_in

_REMEMBERED_FILES = 64


@dataclass(eq=False)
class Read:
    path: str
    # Numbers alone: a reference, even a weak one, would change what can be freed or swapped.
    memories: frozenset[object]
    shapes: frozenset[object]
    site: lines.Line
    stack: list[lines.Line]
    contents: contents.Contents
    # Empty unless it holds a state dict.
    ends: merges.Ends
    is_used: bool = False


class Sources:
    def __init__(self) -> None:
        self._reads: deque[Read] = deque(maxlen=_REMEMBERED_FILES)

    def add(self, path: str, loaded: object, stack: list[lines.Line]) -> None:
        tensors, site = [tensor for _, tensor in tensors_in(loaded)], lines.site(stack)
        # A dataset's files would push the checkpoint out.
        earlier = [read for read in self._reads if read.site == site]
        if len(earlier) >= _REMEMBERED_FILES // 2:
            self._reads.remove(earlier[-1])
        held = contents.outline(loaded)
        has_weights = any(part["kind"] == "weights" for part in held.values())
        ends = merges.ends_of(tensors if has_weights else ())
        self._reads.appendleft(Read(path, *_marks(tensors), site, stack, held, ends))

    def place_of(self, path: str | None, state: object) -> dict[str, str | None]:
        """Return where in its file a state dict lay, as `place`; nothing if it was edited."""
        keys = list(map(str, state)) if isinstance(state, dict) else None
        parts = (
            item for read in self._reads if read.path == path for item in read.contents.items()
        )
        at = next((at for at, part in parts if keys and part["keys"] == keys), None)
        return {} if at is None else {"place": "/".join(at) or None}

    def ends(self) -> list[merges.Ends]:
        return [read.ends for read in self._reads if read.ends]

    def unused(self) -> Read | None:
        """Return the last file with weights, unless a load has taken something from it."""
        read = next((read for read in self._reads if read.ends), None)
        return None if read is None or read.is_used else read

    def take_unused(self) -> str | None:
        if (read := self.unused()) is None:
            return None
        read.is_used = True
        return read.path

    def misuse(self, error: BaseException) -> dict[str, Any] | None:
        """Return the facts of an error that comes of what one of these files holds."""
        for read in list(self._reads):
            if found := contents.misuse(error, read.contents, read.site):
                return {"path": read.path, "contents": read.contents, **found}
        return None

    def path_of(self, state: object) -> str | None:
        memories, shapes = _marks([tensor for _, tensor in tensors_in(state)])
        # A program may join a base and an adapter. The dict is then mostly the base's.
        sharing = [read for read in self._reads if not memories.isdisjoint(read.memories)]
        read = max(sharing, key=lambda read: len(memories & read.memories), default=None)
        for other in sharing:
            other.is_used = True
        latest = next((read for read in self._reads if read.shapes), None)
        if not shapes and self._reads:
            is_its = any(part["keys"] == [] for part in self._reads[0].contents.values())
            return self._reads[0].path if is_its else None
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
