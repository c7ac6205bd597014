"""Builds the model that a spec names."""

from __future__ import annotations

from typing import Any

import torch
from torch import nn

from . import pretrained
from .failures import Refusal, did_you_mean
from .origins import recording_origins
from .placement import placed
from .source.importing import import_source


def build_model(spec: dict[str, Any], placement: str) -> nn.Module:
    make = pretrained.factory(spec) if spec["kind"] == "pretrained" else lambda: _construct(spec)
    # So that the same command takes the same untrained values.
    torch.manual_seed(0)
    with recording_origins(), placed(placement):
        model: nn.Module = make()
    return model


def _construct(spec: dict[str, Any]) -> nn.Module:
    found: Any = import_source(spec)
    attribute = spec["attribute"]
    for name in attribute.split("."):
        if not hasattr(found, name):
            raise Refusal(f"{spec['target']} has no `{name}`.{did_you_mean(name, dir(found))}")
        found = getattr(found, name)
    if isinstance(found, nn.Module) and spec["arguments"]:
        raise Refusal(f"`{attribute}` is a model already, so it takes no --model-args.")
    if callable(found) and not isinstance(found, nn.Module):
        found = found(**spec["arguments"])
    if not isinstance(found, nn.Module):
        raise Refusal(
            f"`{attribute}` gives a {type(found).__name__}, not a torch.nn.Module. Name a "
            "model's class, a function that returns a model, or an instance."
        )
    return found
