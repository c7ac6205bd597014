"""Notices a loaded model that is run in training mode. The hook is gone after its first call."""

from __future__ import annotations

import weakref
from collections.abc import Iterator
from typing import Any

import torch
from torch import nn
from torch.nn.modules.batchnorm import _BatchNorm
from torch.nn.modules.dropout import _DropoutNd

from . import lines
from .methods import never_compile
from .watch import Watch
from .wrapping import Call, drop_own_frame, unseen, wrap

_KINDS = (_DropoutNd, _BatchNorm)


class _Armed:
    def __init__(self) -> None:
        # Each loaded layer whose mode the program has not set, with the file and the load's lines.
        self.layers: dict[int, tuple[weakref.ref[nn.Module], str, list[lines.Line]]] = {}
        self.is_over = False

    def disarm(self) -> None:
        self.layers.clear()
        for kind in _KINDS:
            if "__call__" in vars(kind):
                del kind.__call__


def into_torch(watch: Watch, _: object) -> None:
    watch.undo.append(watch.part(_Armed).disarm)
    wrap(watch, nn.Module, "train", _mode_is_set)


def into_dynamo(watch: Watch, module: Any) -> None:
    wrap(watch, module, "_compile", _compiles)


def _compiles(watch: Watch, _: Call) -> Iterator[None]:
    """The compiler must find torch's own classes."""
    stop(watch)
    yield


def stop(watch: Watch) -> None:
    watch.part(_Armed).is_over = True
    watch.part(_Armed).disarm()


def _mode_is_set(watch: Watch, call: Call) -> Iterator[None]:
    armed = watch.part(_Armed)
    if armed.layers:
        for layer in call.args[0].modules():
            armed.layers.pop(id(layer), None)
        if not armed.layers:
            armed.disarm()
    yield


def follow(watch: Watch, model: nn.Module, path: str) -> None:
    armed, stack = watch.part(_Armed), lines.stack()
    layers = [] if armed.is_over else list(filter(_depends_on_the_mode, model.modules()))
    armed.layers.update({id(layer): (weakref.ref(layer), path, stack) for layer in layers})

    @unseen
    def call(layer: nn.Module, *args: Any, **kwargs: Any) -> Any:
        watch.safely(_called, watch, layer)
        try:
            return nn.Module.__call__(layer, *args, **kwargs)
        except Exception as error:
            drop_own_frame(error)
            raise

    never_compile(call)
    for kind in _KINDS if layers else ():
        kind.__call__ = call  # type: ignore[method-assign]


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
