"""Watches `torch.load` and safetensors' readers: what fails, and which file gave which tensors."""

from __future__ import annotations

import io
import os
from collections import deque
from collections.abc import Iterator
from dataclasses import dataclass
from functools import partial
from typing import Any

import torch

from ..tensors import memory_of, shape_of
from . import devices, lines
from .escapes import attach
from .outline import tensors_in
from .watch import Watch
from .wire import Answers
from .wrapping import Call, wrap

_REMEMBERED_FILES = 64


@dataclass
class _Read:
    path: str
    # Numbers alone: a reference, even a weak one, would change what can be freed or swapped.
    memories: frozenset[object]
    shapes: frozenset[object]
    is_used: bool = False


class Sources:
    def __init__(self) -> None:
        self._reads: deque[_Read] = deque(maxlen=_REMEMBERED_FILES)

    def add(self, path: str, loaded: object) -> None:
        if tensors := [tensor for _, tensor in tensors_in(loaded)]:
            self._reads.appendleft(_Read(path, *_marks(tensors)))

    def path_of(self, state: object) -> str | None:
        memories, shapes = _marks([tensor for _, tensor in tensors_in(state)])
        read = next((read for read in self._reads if not memories.isdisjoint(read.memories)), None)
        if read is None and self._reads and not self._reads[0].is_used:
            # A program may convert each tensor, and then only the shapes tell where they are from.
            read = self._reads[0] if 2 * len(shapes & self._reads[0].shapes) > len(shapes) else None
        if read is None:
            return None
        read.is_used = True
        return read.path


def _marks(tensors: list[torch.Tensor]) -> tuple[frozenset[object], frozenset[object]]:
    return (
        frozenset((memory_of(tensor), shape_of(tensor)) for tensor in tensors),
        frozenset(map(shape_of, tensors)),
    )


def path_of(file: Any) -> str | None:
    """Return the absolute path of a file that is given by name, or is open."""
    if not isinstance(file, (str, os.PathLike)):
        file = getattr(file, "name", None)
    return os.path.abspath(os.fsdecode(file)) if isinstance(file, (str, os.PathLike)) else None


def in_memory(file: Any) -> tuple[int | None, Answers]:
    """Return the size of a checkpoint that is kept in memory, and a way to read it."""
    if not isinstance(file, io.BytesIO) or file.closed:
        return None, {}

    def read(_: int, offset: int, count: int) -> bytes:
        with file.getbuffer() as data:
            return bytes(data[offset : offset + count])

    with file.getbuffer() as data:
        return data.nbytes, {"read": read}


def is_torchs_own_call() -> bool:
    """torch also loads and saves to pickle a tensor, and for each part of a distributed save."""
    stack = lines.stack()
    return bool(stack) and lines.is_torchs(stack[0][0]) and not stack[0][0].endswith("hub.py")


def into_torch(watch: Watch, _: object) -> None:
    wrap(watch, torch.serialization, "load", partial(_load, "torch.load", "f"), torch)
    if watch.fix:
        wrap(watch, torch.serialization, "default_restore_location", _restore)


def into_safetensors(watch: Watch, module: Any) -> None:
    wrap(watch, module, "load_file", partial(_load, "load_file", "filename"))


def _load(loader: str, keyword: str, watch: Watch, call: Call) -> Iterator[None]:
    if is_torchs_own_call():
        return
    call.as_a_whole = False
    watch.thread.moved = False
    yield
    file = call.argument(0, keyword)
    path = path_of(file)
    if call.error is None:
        watch.part(Sources).add(path or "", call.result)
        if watch.thread.moved:
            watch.tell("mapped", path=path, stack=lines.stack())
    elif concerns_the_file(call.error):
        token, (size, answers) = watch.token(), in_memory(file)
        facts = {"path": path, "size": size, "loader": loader, "text": str(call.error)}
        watch.tell("read", answers, token=token, stack=lines.stack(), **facts)
        attach(call.error, token=token)


def concerns_the_file(error: Exception) -> bool:
    is_absent = isinstance(error, (FileNotFoundError, PermissionError))
    return not is_absent and not devices.is_about_an_absent_device(error)


def _restore(watch: Watch, call: Call) -> Iterator[None]:
    """Mending it here, rather than by a second load, runs the file's pickle only once."""
    yield
    if isinstance(call.error, RuntimeError) and "Attempting to deserialize" in str(call.error):
        watch.thread.moved = call.again_with(1, "location", "cpu")
