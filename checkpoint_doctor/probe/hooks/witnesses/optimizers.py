"""A resumed optimizer: whether it owns the weights that run, and what was not restored with it."""

from __future__ import annotations

import weakref
from collections.abc import Iterator, Mapping
from typing import Any

import torch
from torch.optim import swa_utils

from ...tensors import layers_in
from .. import lines
from ..events import Stack
from ..ledger import Ledger
from ..sources import Read, Sources
from ..steps import SCALER, SCHEDULER, on_each_step, parameters_of
from ..watch import Watch
from ..wrapping import Call, wrap
from .interface import testify

# What these do at a step does not depend on how many came before, or is the caller's to say.
_WITHOUT_A_COUNT = ("ExponentialLR", "ReduceLROnPlateau", "MultiplicativeLR", "LambdaLR")


class _Training:
    def __init__(self) -> None:
        self.optimizers: weakref.WeakSet[Any] = weakref.WeakSet()
        self.stepped: weakref.WeakSet[Any] = weakref.WeakSet()
        # Each optimizer that took state from a file, with the file and the lines.
        self.restored: weakref.WeakKeyDictionary[Any, tuple[str, Stack]] = (
            weakref.WeakKeyDictionary()
        )
        self.scalers_restored = False
        self.steps = 0


def into_torch(watch: Watch, _: object) -> None:
    wrap(watch, torch.optim.Optimizer, "__init__", _made)
    wrap(watch, torch.optim.Optimizer, "load_state_dict", _restored)
    wrap(watch, torch.serialization, "save", _saved, torch)
    wrap(watch, SCHEDULER, "step", _scheduled)
    wrap(watch, SCALER, "load_state_dict", _scaler_restored)
    wrap(watch, SCALER, "step", _scaled)
    wrap(watch, swa_utils.AveragedModel, "update_parameters", _averaged)
    on_each_step(watch, lambda optimizer: _step(watch, optimizer))


def _made(watch: Watch, call: Call) -> Iterator[None]:
    watch.part(_Training).optimizers.add(call.args[0])
    yield


def _restored(watch: Watch, call: Call) -> Iterator[None]:
    yield
    reads = [read for read in list(watch.part(Sources).reads) if _holds(read, "optimizer")]
    if call.error is None and reads:
        watch.part(_Training).restored[call.args[0]] = reads[0].path, lines.stack()


def _holds(read: Read, kind: str) -> bool:
    return any(part["kind"] == kind for part in read.contents.values())


def _step(watch: Watch, optimizer: Any) -> None:
    training = watch.part(_Training)
    training.steps += 1
    if optimizer in training.stepped:
        return
    training.stepped.add(optimizer)
    parameters = parameters_of(optimizer)
    if any(parameter.grad is not None for parameter in parameters):
        return
    owned = {id(parameter) for other in training.optimizers for parameter in parameters_of(other)}
    for module, model in watch.part(Ledger).models.items():
        every = (p for layer in layers_in(module) for p in layer._parameters.values())
        with_gradients = [p for p in every if p is not None and p.is_leaf and p.grad is not None]
        shapes = {parameter.shape for parameter in with_gradients}
        is_its_twin = bool(shapes) and shapes <= {parameter.shape for parameter in parameters}
        if model.path and is_its_twin and owned.isdisjoint(map(id, with_gradients)):
            testify(
                watch,
                "owns-other-weights",
                model.path,
                lines.stack(),
                model.stack,
                optimizer=type(optimizer).__name__,
                model=type(module).__name__,
            )


def _scheduled(watch: Watch, call: Call) -> Iterator[None]:
    scheduler, training = call.args[0], watch.part(_Training)
    optimizer, name = getattr(scheduler, "optimizer", None), type(scheduler).__name__
    # A scheduler also steps once as it is made.
    is_first = getattr(scheduler, "last_epoch", None) == 0 and call.argument(1, "epoch") is None
    is_torchs = type(scheduler).__module__.startswith("torch.") and name not in _WITHOUT_A_COUNT
    if is_first and is_torchs and optimizer in training.restored and _is_its_own(scheduler):
        path, stack = training.restored[optimizer]
        read = next(iter(watch.part(Sources).reads_of(path)), None)
        epoch, period = read and read.counters.get("epoch"), getattr(scheduler, "step_size", 0)
        # Whether a stored epoch is the last that ran, or the next, differs between programs.
        if read and epoch and not (period and (epoch % period == 0 or (epoch + 1) % period == 0)):
            entry = _entry_with(read, "last_epoch")
            testify(watch, "starts-afresh", path, stack, lines.stack(), state=name, entry=entry)
    yield


def _is_its_own(scheduler: Any) -> bool:
    """SequentialLR starts each of its parts at 0 by design."""
    return not lines.is_torchs(lines.stack()[0][0]) and scheduler._step_count <= 1


def _entry_with(read: Read, key: str) -> str | None:
    holders = (at for at, part in read.contents.items() if key in (part["keys"] or ()))
    return next(("/".join(at) for at in holders), None)


def _scaler_restored(watch: Watch, call: Call) -> Iterator[None]:
    watch.part(_Training).scalers_restored = True
    yield


def _scaled(watch: Watch, call: Call) -> Iterator[None]:
    training = watch.part(_Training)
    load = training.restored.get(call.argument(1, "optimizer"))
    if load and not training.scalers_restored and call.args[0].is_enabled():
        training.scalers_restored = True
        for read in watch.part(Sources).reads_of(load[0]):
            if entry := _entry_with(read, "_growth_tracker"):
                testify(watch, "starts-afresh", *load, state="GradScaler", entry=entry)
    yield


def _averaged(watch: Watch, call: Call) -> Iterator[None]:
    loads = list(watch.part(_Training).restored.values())
    if loads and watch.is_first(("averaged", id(call.args[0]))) and not call.args[0].n_averaged:
        for read in watch.part(Sources).reads_of(loads[0][0]):
            counts = (stored for stored in read.tensors if stored.name == "n_averaged")
            for entry in (stored.place for stored in counts if stored.sample[1] > 0):
                testify(watch, "starts-afresh", *loads[0], state="AveragedModel", entry=entry)
    yield


def _saved(watch: Watch, call: Call) -> Iterator[None]:
    """A count that goes on from the file's shows a resume. A new training would count from 0."""
    saved, training = call.argument(0, "obj"), watch.part(_Training)
    if (
        isinstance(saved, Mapping)
        and training.steps
        and not training.restored
        and watch.is_first("resaved")
    ):
        for read in (
            candidate for candidate in watch.part(Sources).with_weights() if candidate.holders
        ):
            counts = read.counters.items()
            goes_on = any(
                count > 1 and saved.get(name) == count + (1 if name == "epoch" else training.steps)
                for name, count in counts
                if type(saved.get(name)) is int
            )
            entry = _entry_with(read, "param_groups")
            has_state = any(optimizer.state for optimizer in training.optimizers)
            if goes_on and entry and has_state:
                testify(
                    watch, "starts-afresh", read.path, read.stack, state="optimizer", entry=entry
                )
    yield
