"""Checks, at a model's first call, what a loop of the program's own has copied into it."""

from __future__ import annotations

import torch
from torch import nn
from torch.nn.modules.conv import _ConvNd

from ..tensors import shape_of
from . import merges, views
from .files import Sources
from .saves import outermost_modules
from .state_dicts import tell_of_a_merge
from .tripwire import Tripwires
from .watch import Watch

_KINDS = (nn.Linear, _ConvNd)
# A model that has taken nothing from a file is meant for it only if the shapes nearly agree.
_LEAST_ALIKE = 0.9


def expect(watch: Watch) -> None:
    if watch.part(Sources).unused() is not None:
        watch.part(Tripwires).lay(watch, _KINDS, _called)


def _called(watch: Watch, layer: nn.Module) -> None:
    watch.part(Tripwires).lift(_KINDS)
    sources = watch.part(Sources)
    if (read := sources.unused()) is None or views.is_observed():
        return
    models = (m for m in outermost_modules() if any(own is layer for own in m.modules()))
    if (model := next(models, None)) is None:
        return
    parameters: dict[str, torch.Tensor] = dict(model.named_parameters())
    matrices = {
        name: shape for name, t in parameters.items() if len(shape := shape_of(t) or ()) > 1
    }
    unfilled = merges.never_filled(parameters, [read.ends])
    is_alike = sum(shape in read.shapes for shape in matrices.values()) > _LEAST_ALIKE * len(
        matrices
    )
    if is_alike or 2 * len(matrices.keys() - unfilled) > len(matrices):
        read.is_used = True
        unfilled = merges.never_filled(parameters, sources.ends())
        tell_of_a_merge(watch, model, unfilled, read.path, watch.token(), read.stack)
