"""Checks, at a model's first call, that it has the weights which the program has read.

A loop of the program's own may have copied them, or another instance may have got them.
"""

from __future__ import annotations

import gc
import weakref
from typing import Any

import torch
from torch import nn
from torch.nn.modules.conv import _ConvNd

from ..tensors import shape_of
from . import lines, merges, second_look, views
from .constructions import every_module, outermost
from .live_model import described
from .loaded import Loaded
from .sources import Read, Sources
from .tripwire import Tripwires
from .watch import Watch

_KINDS = (nn.Linear, _ConvNd)
# A model that has taken nothing from a file is meant for it only if the shapes nearly agree.
_LEAST_ALIKE = 0.9


class _LatestLoad:
    kind: type | None = None
    model: weakref.ref[nn.Module]
    ends: merges.Ends
    facts: dict[str, Any]


def after_a_read(watch: Watch) -> None:
    if watch.part(Sources).unused() is not None:
        watch.part(Tripwires).lay(watch, _KINDS, _called)


def after_a_load(watch: Watch, model: nn.Module, path: str) -> None:
    latest = watch.part(_LatestLoad)
    latest.kind, latest.model = type(model), weakref.ref(model)
    latest.ends, latest.facts = (
        merges.ends_of(_matrices(model).values()),
        {"path": path, "stack": lines.stack()},
    )
    watch.part(Tripwires).lay(watch, _KINDS, _called)


def _matrices(model: nn.Module) -> dict[str, torch.Tensor]:
    return {name: t for name, t in model.named_parameters() if len(shape_of(t) or ()) > 1}


def _called(watch: Watch, layer: nn.Module) -> None:
    watch.part(Tripwires).lift(_KINDS)
    read, latest = watch.part(Sources).unused(), watch.part(_LatestLoad)
    is_discarded = latest.kind is not None and _is_gone(latest, layer)
    if not (read or is_discarded) or views.is_observed():
        return
    models = (m for m in outermost(every_module()) if any(own is layer for own in m.modules()))
    if (model := next(models, None)) is None:
        return
    if read is not None:
        _check_copies(watch, model, read)
    if is_discarded and type(model) is latest.kind:
        latest.kind, matrices = None, _matrices(model)
        known = [latest.ends, *watch.part(Sources).ends()]
        if 2 * len(merges.never_filled(matrices, known)) > len(matrices):
            watch.tell("discarded", name=type(model).__name__, **latest.facts)


def _is_gone(latest: _LatestLoad, running: nn.Module) -> bool:
    model = latest.model()
    if model is not None and not any(layer is running for layer in model.modules()):
        # Only a cycle may hold it, as within an agent that refers to itself.
        del model
        gc.collect()
    return latest.model() is None


def _check_copies(watch: Watch, model: nn.Module, read: Read) -> None:
    matrices = _matrices(model)
    alike = sum(shape_of(tensor) in read.shapes for tensor in matrices.values())
    unfilled = merges.never_filled(matrices, [read.ends])
    if alike > _LEAST_ALIKE * len(matrices) or 2 * len(unfilled) < len(matrices):
        read.is_used = True
        unfilled = merges.never_filled(dict(model.named_parameters()), watch.part(Sources).ends())
        tell_of_a_merge(watch, model, unfilled, read.path, watch.token(), read.stack)


def tell_of_a_merge(
    watch: Watch, model: nn.Module, missed: set[str], path: str, token: str, stack: list[lines.Line]
) -> None:
    watch.tell(
        "merge",
        token=token,
        path=path,
        stack=stack,
        model=described(watch, model),
        built=second_look.remember(watch, token, model),
        place=None,
        trial=None,
        strict=False,
        enforced=False,
        gaps=watch.part(Loaded).record(watch, model, missed, path),
    )
