"""Measures the state that a step begins with. Its objects are found in the heap."""

from __future__ import annotations

import gc
import re
import sys
import traceback
import warnings
from collections.abc import Iterator
from contextlib import suppress
from typing import Any, NamedTuple

import torch
from torch import nn
from torch.optim import lr_scheduler

from ...places import is_users
from ..events import Stack
from ..models import every_model, instances_of
from ..steps import SCALER, SCHEDULER, parameters_of
from .digests import digest, leaves, schedule_key, tensors_of
from .events import Digests, Held

SCHEDULERS = (SCHEDULER, lr_scheduler.ReduceLROnPlateau)
# Averaged weights that are no module are known by the name of their variable.
_AVERAGED = re.compile(r"(?<![a-z])(ema|swa|shadow|averaged)(?![a-z])", re.IGNORECASE)
_STEPS_AHEAD = 2000


class ModelEntry(NamedTuple):
    """One tensor of a model."""

    table: str
    key: str
    layer: int
    name: str
    is_buffer: bool
    digest: str
    loaded_at: Stack | None


def _tensors(model: nn.Module) -> Iterator[tuple[str, nn.Module, str, Any]]:
    for path, layer in nn.Module.named_modules(model, prefix=type(model).__name__):
        for name, tensor in (*layer._parameters.items(), *layer._buffers.items()):
            if tensor is not None and name not in layer._non_persistent_buffers_set:
                yield f"{path}.{name}", layer, name, tensor


def _averaged() -> Digests:
    found: Digests = {}
    for frame, _ in traceback.walk_stack(sys._getframe()):
        variables = {**frame.f_globals, **frame.f_locals}
        for name, value in variables.items() if is_users(frame.f_code.co_filename) else ():
            if _AVERAGED.search(name) and not isinstance(value, (nn.Module, torch.Tensor)):
                attributes = vars(value) if hasattr(value, "__dict__") else value
                for place, tensor in tensors_of(attributes).items():
                    # A running mean of the loss is only shown.
                    if tensor.numel() > 1:
                        found[f"{name}/{place}"] = [digest(tensor)]
    return found


def _rates(optimizer: Any) -> list[float]:
    return [float(group["lr"]) for group in optimizer.param_groups if group.get("lr") is not None]


def _ahead(scheduler: Any, every: list[Any]) -> list[float]:
    """Step a scheduler on, and put all back. Only the rates matter, however it counts its steps."""
    if isinstance(scheduler, lr_scheduler.ReduceLROnPlateau):
        return [float(scheduler.best), scheduler.num_bad_epochs, scheduler.cooldown_counter]
    groups = scheduler.optimizer.param_groups
    kept: list[tuple[Any, Any]] = [(table, dict(table)) for table in (*groups, *map(vars, every))]
    for group in groups:
        group["lr"] = float(group["lr"])
    rates: list[float] = []
    # A schedule may refuse to go past its end.
    with suppress(Exception), warnings.catch_warnings():
        warnings.simplefilter("ignore")
        for _ in range(_STEPS_AHEAD):
            scheduler.step()
            rates += _rates(scheduler.optimizer)[-1:]
    for table, before in kept:
        table.clear()
        table.update(before)
    return rates


def held_by(
    optimizer: Any, loads: dict[int, Stack], told_the_epoch: set[int]
) -> tuple[Held, list[ModelEntry]]:
    """`loads` has the lines that called `load_state_dict`, by the id of its object."""
    gc.collect()
    found = instances_of(torch.optim.Optimizer, SCALER, *SCHEDULERS)
    optimizers = [item for item in found if "param_groups" in vars(item)]
    trained = {id(tensor) for each in (optimizer, *optimizers) for tensor in parameters_of(each)}
    slots: list[ModelEntry] = []
    names: dict[int, str] = {}
    for model in every_model():
        tensors = list(_tensors(model))
        table = "others" if trained.isdisjoint(id(entry[3]) for entry in tensors) else "weights"
        loaders = (module for module in model.modules() if id(module) in loads)
        loaded = {id(layer): loads[id(loader)] for loader in loaders for layer in loader.modules()}
        for key, layer, name, tensor in tensors:
            names[id(tensor)] = min(key, names.get(id(tensor), key))
            slots.append(
                ModelEntry(
                    table,
                    key,
                    id(layer),
                    name,
                    name in layer._buffers,
                    digest(tensor),
                    loaded.get(id(layer)),
                )
            )
    loose: Digests = {}
    state: Digests = {}
    for number, tensor in enumerate(parameters_of(optimizer)):
        key = names.get(id(tensor), f"parameter {number}")
        if id(tensor) not in names:
            loose[key] = [digest(tensor)]
        for entry, value in optimizer.state.get(tensor, {}).items():
            state.setdefault(f"{key}/{entry}", []).append(digest(value))
    every = [item for item in found if isinstance(item, SCHEDULERS) and hasattr(item, "last_epoch")]
    passed_over = told_the_epoch | {
        id(p) for scheduler in every for p in getattr(scheduler, "_schedulers", ())
    }
    schedules: dict[str, list[list[float]]] = {}
    # Accelerate's optimizer wraps the one that steps.
    its = [
        scheduler
        for scheduler in every
        if scheduler.optimizer.param_groups is optimizer.param_groups
    ]
    its = [scheduler for scheduler in its if id(scheduler) not in passed_over]
    for scheduler in its:
        schedules.setdefault(type(scheduler).__name__, []).append(_ahead(scheduler, every))
    scalers = [item for item in found if isinstance(item, SCALER) and item.is_enabled()]
    owners = {"optimizer": [optimizer], "learning-rate": its, "scaler": scalers}
    held = Held(
        weights=loose,
        others=_averaged(),
        optimizer=state,
        optimizer_id=id(optimizer),
        rates=_rates(optimizer),
        settings={
            place: float(value)
            for place, value in leaves(optimizer.param_groups, "param_groups")
            if type(value) is float and not place.endswith("lr")
        },
        schedules=schedules,
        schedule_keys={
            type(scheduler).__name__: schedule_key(scheduler.state_dict()) for scheduler in its
        },
        scalers=sorted([scaler.get_scale(), scaler._get_growth_tracker()] for scaler in scalers),
        restored_at={
            kind: loads[id(owner)]
            for kind, of in owners.items()
            for owner in of
            if id(owner) in loads
        },
    )
    return held, slots
