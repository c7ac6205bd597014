"""Errors about a GPU that is not there, and the repair that leaves tensors on the CPU."""

from __future__ import annotations

import re
from functools import partial
from typing import Any

import torch

from . import lines
from .events import AbsentDevice
from .handlers import would_be_caught
from .methods import wrap_method
from .watch import Watch

_ABSENT = re.compile(
    "Torch not compiled with CUDA enabled|Found no NVIDIA driver|No CUDA GPUs are available|"
    "No HIP GPUs are available|not linked with support for cuda|"
    "with arguments from the 'CUDA' backend|Cannot access accelerator device when none"
)


class _Told(set[lines.Line]):
    """The lines whose repair has already been reported."""


def is_about_an_absent_device(error: BaseException) -> bool:
    return _ABSENT.search(str(error)) is not None and not torch.cuda.is_available()


def into_torch(watch: Watch, _: object) -> None:
    if watch.fix:
        for name in ("cuda", "to"):
            wrap_method(watch, name, failed=partial(_stay_on_the_cpu, watch, name))


def _stay_on_the_cpu(
    watch: Watch, name: str, tensor: Any, error: Exception, args: Any, kwargs: Any
) -> Any:
    if not is_about_an_absent_device(error) or would_be_caught(watch, error):
        return None
    stack = lines.stack()
    if (line := lines.site(stack)) not in watch.part(_Told):
        offer = AbsentDevice(kind="device", token=watch.token(), text=None, path=None, stack=stack)
        if not watch.send(offer):
            return None
        watch.part(_Told).add(line)
    if name == "cuda":
        return tensor
    options = {key: _on_the_cpu(value) for key, value in kwargs.items()}
    return tensor.to(*map(_on_the_cpu, args), **options)


def _on_the_cpu(argument: object) -> object:
    return "cpu" if type(argument) in (str, int, torch.device) else argument
