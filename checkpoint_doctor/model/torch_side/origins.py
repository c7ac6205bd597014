"""Remembers the line of source that registered each tensor."""

import linecache
import os
import sys
from collections.abc import Iterator
from contextlib import contextmanager

import torch
from torch import nn
from torch.nn.modules import module as hooks

# Kept on the module itself, so that layers made by deepcopy inherit it.
_ATTRIBUTE = "_ckpt_doctor_origins"
_NOT_THE_USERS = (os.path.dirname(torch.__file__) + os.sep, os.path.dirname(__file__) + os.sep)


@contextmanager
def recording_origins() -> Iterator[None]:
    handles = [
        hooks.register_module_buffer_registration_hook(_record),
        hooks.register_module_parameter_registration_hook(_record),
    ]
    try:
        yield
    finally:
        for handle in handles:
            handle.remove()


def _record(module: nn.Module, name: str, _value: object) -> None:
    frame = sys._getframe()
    while frame.f_back is not None and (
        frame.f_code.co_filename.startswith(_NOT_THE_USERS) or frame.f_code.co_name == "__setattr__"
    ):
        frame = frame.f_back
    module.__dict__.setdefault(_ATTRIBUTE, {})[name] = (frame.f_code.co_filename, frame.f_lineno)


def origin_of(module: nn.Module, name: str) -> tuple[str, str]:
    """Return `file.py:12` and the code there, or two empty strings."""
    path, line = module.__dict__.get(_ATTRIBUTE, {}).get(name, ("", 0))
    if not os.path.isfile(path):
        return "", ""
    shown = path.rpartition(f"site-packages{os.sep}")[2].removeprefix(os.getcwd() + os.sep)
    return f"{shown}:{line}", linecache.getline(path, line).strip()
