"""Remembers the line of source that registered each tensor."""

from __future__ import annotations

import inspect
import linecache
import os
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import torch
from torch import nn
from torch.overrides import TorchFunctionMode

from .old_torch import on_registration
from .places import PROBE, shown
from .tensors import is_strided

# Kept on the module itself, so that layers made by deepcopy inherit it.
_ATTRIBUTE = "_ckpt_doctor_origins"
_SET_DATA = inspect.getattr_static(torch.Tensor, "data").__set__
TORCH_AND_PROBE = (os.path.dirname(torch.__file__) + os.sep, PROBE)


@contextmanager
def recording_origins() -> Iterator[None]:
    buffers, parameters = (on_registration(kind, _record) for kind in ("buffer", "parameter"))
    with buffers, parameters, _DataAssignments():
        yield


class _DataAssignments(TorchFunctionMode):
    """`weight.data = ...` changes a layout long after the registration."""

    def __torch_function__(
        self, func: Any, types: Any, args: tuple[Any, ...] = (), kwargs: Any = None
    ) -> Any:
        assigns = func == _SET_DATA and all(map(is_strided, args))
        if assigns and args[0].is_contiguous() and not args[1].is_contiguous():
            setattr(args[0], _ATTRIBUTE, _users_line())
        return func(*args, **(kwargs or {}))


def _record(module: nn.Module, name: str, _value: object) -> None:
    module.__dict__.setdefault(_ATTRIBUTE, {})[name] = _users_line()


def _users_line() -> tuple[str, int]:
    frame = sys._getframe()
    while frame.f_back is not None and (
        frame.f_code.co_filename.startswith(TORCH_AND_PROBE)
        or frame.f_code.co_name == "__setattr__"
    ):
        frame = frame.f_back
    return frame.f_code.co_filename, frame.f_lineno


def origin_of(module: nn.Module, name: str, tensor: torch.Tensor) -> tuple[str, str]:
    """Return `file.py:12` and the code there, or two empty strings."""
    registered = module.__dict__.get(_ATTRIBUTE, {}).get(name, ("", 0))
    path, line = getattr(tensor, _ATTRIBUTE, registered)
    if not os.path.isfile(path):
        return "", ""
    return f"{shown(path)}:{line}", linecache.getline(path, line).strip()
