"""Notices a loaded model that is run in training mode. The hook is gone after its first call."""

from __future__ import annotations

import weakref
from collections.abc import Iterator

import torch
from torch import nn
from torch.nn.modules.batchnorm import _BatchNorm
from torch.nn.modules.dropout import _DropoutNd

from . import lines
from .tripwire import Tripwires
from .watch import Watch
from .wrapping import Call, wrap

_KINDS = (_DropoutNd, _BatchNorm)


class _Armed:
    def __init__(self) -> None:
        # Each loaded layer whose mode the program has not set, with the file and the load's lines.
        self.layers: dict[int, tuple[weakref.ref[nn.Module], str, list[lines.Line]]] = {}
        self.is_over = False


def into_torch(watch: Watch, _: object) -> None:
    wrap(watch, nn.Module, "train", _mode_is_set)


def stop(watch: Watch) -> None:
    watch.part(_Armed).is_over = True
    watch.part(_Armed).layers.clear()
    watch.part(Tripwires).lift(_KINDS)


def _mode_is_set(watch: Watch, call: Call) -> Iterator[None]:
    armed = watch.part(_Armed)
    if armed.layers:
        for layer in call.args[0].modules():
            armed.layers.pop(id(layer), None)
        if not armed.layers:
            watch.part(Tripwires).lift(_KINDS)
    yield


def follow(watch: Watch, model: nn.Module, path: str) -> None:
    armed, stack = watch.part(_Armed), lines.stack()
    layers = [] if armed.is_over else list(filter(_depends_on_the_mode, model.modules()))
    armed.layers.update({id(layer): (weakref.ref(layer), path, stack) for layer in layers})
    if layers:
        watch.part(Tripwires).lay(watch, _KINDS, _called)


def _depends_on_the_mode(layer: nn.Module) -> bool:
    if isinstance(layer, _DropoutNd):
        return layer.training and layer.p > 0
    return isinstance(layer, _BatchNorm) and layer.training and layer.track_running_stats


def _called(watch: Watch, layer: nn.Module) -> None:
    reference, path, load = watch.part(_Armed).layers.get(id(layer), (None, "", []))
    if reference is not None and reference() is layer:
        kinds = {type(r()).__name__ for r, _, _ in watch.part(_Armed).layers.values() if r()}
        stop(watch)
        if layer.training:
            facts = {"kinds": sorted(kinds), "infers": not torch.is_grad_enabled()}
            watch.tell("mode", path=path, stack=load, **facts)
