"""Decides where a model's tensors go while it is built."""

from __future__ import annotations

import warnings
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from typing import Any

import torch
from torch import nn
from torch.nn.modules.module import register_module_parameter_registration_hook


@contextmanager
def placed(placement: str) -> Iterator[None]:
    """On "meta" no tensor has values; on "cpu" all have; on "buffers", all but the parameters."""
    if placement != "cpu":
        # A factory may load pretrained weights, and would warn of each.
        warnings.filterwarnings("ignore", ".*copying from a non-meta parameter")
    with ExitStack() as stack:
        if placement == "meta":
            stack.enter_context(torch.device("meta"))
        elif placement == "buffers":
            hook: Any = _to_meta
            stack.callback(register_module_parameter_registration_hook(hook).remove)
        yield


def _to_meta(_module: nn.Module, _name: str, value: nn.Parameter | None) -> nn.Parameter | None:
    if type(value) is not nn.Parameter or value.is_meta:
        return None
    return nn.Parameter(torch.empty_like(value, device="meta"), value.requires_grad)
