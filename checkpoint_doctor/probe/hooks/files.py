"""Watches `torch.load` and safetensors' readers: what fails, and which file gave which tensors."""

from __future__ import annotations

import io
import os
import re
import sys
from collections.abc import Iterator
from functools import partial
from typing import Any

import torch

from . import contents, devices, lines
from .error_evidence import attach
from .events import FailedRead, FileUse, LackingName
from .first_calls import FirstCalls
from .handlers import would_be_caught
from .sources import Sources
from .watch import Watch
from .wire import Answers
from .witnesses import modes
from .wrapping import Call, wrap


def path_of(file: Any) -> str | None:
    """Return the absolute path of a file that is given by name, or is open."""
    if isinstance(file, (str, os.PathLike)):
        return os.path.abspath(os.fsdecode(file))
    # A stream may be named by its URL, with a password or a signature in it.
    name = getattr(file, "name", None)
    return path_of(name) if isinstance(name, (str, os.PathLike)) and os.path.isfile(name) else None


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
    wrap(watch, torch.serialization, "load", partial(load, "torch.load", "f"), torch)
    wrap(watch, torch.jit._serialization, "load", partial(load, "torch.jit.load", "f"), torch.jit)
    if watch.fix:
        wrap(watch, torch.serialization, "default_restore_location", _restore)


def into_safetensors(watch: Watch, module: Any) -> None:
    wrap(watch, module, "load_file", partial(load, "load_file", "filename"))


def load(loader: str, keyword: str, watch: Watch, call: Call) -> Iterator[None]:
    if is_torchs_own_call():
        return
    # load_file calls safe_open, whose hook would report the same file again.
    call.as_a_whole = loader == "load_file"
    watch.thread.moved = False
    yield
    file = call.argument(0, keyword)
    path = path_of(file)
    if call.error is None:
        stack = lines.stack()
        loaded = mapped(path) if loader == "safe_open" else call.result
        has_weights = bool(watch.part(Sources).add(path or "", loaded, stack).tensors)
        if has_weights:
            watch.part(FirstCalls).expect(watch)
        if isinstance(loaded, torch.nn.Module):
            modes.follow(watch, loaded, path or "")
        # One line may read all the files of a data set.
        if watch.is_first(("read", lines.site(stack), has_weights and path)):
            watch.send(FileUse(kind="opened", path=path, stack=stack))
        if watch.thread.moved:
            watch.send(FileUse(kind="mapped", path=path, stack=stack))
    elif concerns_the_file(call.error):
        token, (size, answers) = watch.token(), in_memory(file)
        event = FailedRead(
            kind="read",
            token=token,
            text=str(call.error),
            path=path,
            stack=lines.stack(),
            loader=loader,
            size=size,
            lacking=_lacking_name(call.error),
        )
        watch.send(event, answers)
        attach(call.error, token=token)


def mapped(path: str | None) -> dict[str, torch.Tensor]:
    """These are views of the mapped file, so only the pages that are sampled get read."""
    with sys.modules["safetensors"].safe_open(path, "pt") as file:
        return {key: file.get_tensor(key) for key in file.keys()}  # noqa: SIM118


def _lacking_name(error: Exception) -> LackingName | None:
    found = re.search(r"Can't get attribute '([\w.]+)' on <module '([\w.]+)'", str(error))
    if found is not None:
        name, module = found.groups()
    elif isinstance(error, ModuleNotFoundError) and error.name:
        name, module = None, error.name
    else:
        return None
    package = module.partition(".")[0]
    attributes = getattr(sys.modules.get(package), "__dict__", {})
    place = attributes.get("__file__") or next(iter(attributes.get("__path__", ())), None)
    return LackingName(module=module, name=name, package=contents.library_text(package) or place)


def concerns_the_file(error: Exception) -> bool:
    is_absent = isinstance(error, (FileNotFoundError, PermissionError))
    return not is_absent and not devices.is_about_an_absent_device(error)


def _restore(watch: Watch, call: Call) -> Iterator[None]:
    """Mending it here, rather than by a second load, runs the file's pickle only once."""
    yield
    error = call.error
    is_about_a_device = isinstance(error, RuntimeError) and "Attempting to deser" in str(error)
    if error is not None and is_about_a_device and not would_be_caught(watch, error):
        watch.thread.moved = call.again_with(1, "location", "cpu")
