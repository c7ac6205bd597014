"""Watches `torch.load` and safetensors' readers: what fails, and which file gave which tensors."""

from __future__ import annotations

import io
import os
import re
import sys
from collections import deque
from collections.abc import Iterator
from dataclasses import dataclass
from functools import partial
from typing import Any

import torch

from ..tensors import memory_of, shape_of
from . import contents, devices, lines, merges, modes
from .escapes import attach
from .outline import tensors_in
from .watch import Watch
from .wire import Answers
from .wrapping import Call, wrap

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

    def add(self, path: str, loaded: object) -> None:
        tensors, site = [tensor for _, tensor in tensors_in(loaded)], lines.site(lines.stack())
        # A dataset's files would push the checkpoint out.
        earlier = [read for read in self._reads if read.site == site]
        if len(earlier) >= _REMEMBERED_FILES // 2:
            self._reads.remove(earlier[-1])
        held = contents.outline(loaded)
        has_weights = any(part["kind"] == "weights" for part in held.values())
        ends = merges.ends_of(tensors if has_weights else ())
        self._reads.appendleft(Read(path, *_marks(tensors), site, lines.stack(), held, ends))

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
        read = next((read for read in self._reads if not memories.isdisjoint(read.memories)), None)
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
    wrap(watch, torch.jit._serialization, "load", partial(_load, "torch.jit.load", "f"), torch.jit)
    if watch.fix:
        wrap(watch, torch.serialization, "default_restore_location", _restore)


def into_safetensors(watch: Watch, module: Any) -> None:
    wrap(watch, module, "load_file", partial(_load, "load_file", "filename"))


def _load(loader: str, keyword: str, watch: Watch, call: Call) -> Iterator[None]:
    # It needs this module.
    from . import first_call

    if is_torchs_own_call():
        return
    call.as_a_whole = False
    watch.thread.moved = False
    yield
    file = call.argument(0, keyword)
    path = path_of(file)
    if call.error is None:
        watch.part(Sources).add(path or "", call.result)
        first_call.after_a_read(watch)
        if isinstance(call.result, torch.nn.Module):
            modes.follow(watch, call.result, path or "")
        if watch.is_first(("read", lines.site(lines.stack()))):
            watch.tell("opened")
        if watch.thread.moved:
            watch.tell("mapped", path=path, stack=lines.stack())
    elif concerns_the_file(call.error):
        token, (size, answers) = watch.token(), in_memory(file)
        facts: dict[str, Any] = {
            "path": path,
            "size": size,
            "loader": loader,
            "text": str(call.error),
        }
        facts["lacking"] = _lacking_name(call.error)
        watch.tell("read", answers, token=token, stack=lines.stack(), **facts)
        attach(call.error, token=token)


def _lacking_name(error: Exception) -> dict[str, Any] | None:
    """Return the module, or the name in one, that a pickle asked for in vain."""
    found = re.search(r"Can't get attribute '([\w.]+)' on <module '([\w.]+)'", str(error))
    if found is not None:
        name, module = found.groups()
    elif isinstance(error, ModuleNotFoundError) and error.name:
        name, module = None, error.name
    else:
        return None
    package = module.partition(".")[0]
    own = getattr(sys.modules.get(package), "__dict__", {})
    place = own.get("__file__") or next(iter(own.get("__path__", ())), None)
    return {
        "module": module,
        "name": name,
        "package_at": place and os.path.abspath(place),
        "library": contents.library_text(package),
    }


def concerns_the_file(error: Exception) -> bool:
    is_absent = isinstance(error, (FileNotFoundError, PermissionError))
    return not is_absent and not devices.is_about_an_absent_device(error)


def _restore(watch: Watch, call: Call) -> Iterator[None]:
    """Mending it here, rather than by a second load, runs the file's pickle only once."""
    yield
    if isinstance(call.error, RuntimeError) and "Attempting to deserialize" in str(call.error):
        watch.thread.moved = call.again_with(1, "location", "cpu")
