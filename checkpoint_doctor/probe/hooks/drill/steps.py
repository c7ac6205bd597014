"""Tells the doctor of each save and each step, and measures the steps that it asks for."""

from __future__ import annotations

import json
import math
import os
import sys
import threading
import time
from collections.abc import Iterator, Mapping
from functools import partial
from typing import Any

import torch

from .. import files, lines
from ..events import Stack
from ..steps import SCALER, parameters_of
from ..watch import Watch
from ..wrapping import Call, wrap
from . import forwards
from .digests import leaves, local, places_in, random_states
from .events import DRILL, Held, Measured, Saving, Stepping
from .state import SCHEDULERS, ModelEntry, held_by

# It makes a step that changes nothing, to give an optimizer a state to load into.
_DISTRIBUTED_LOADER = os.path.join("torch", "distributed", "checkpoint", "")


class _Training:
    def __init__(self) -> None:
        self.steps = 0
        self.is_stepping = self.starts_loader = False
        # The process and the thread that step.
        self.worker: tuple[int, int] | None = None
        self.random: dict[str, str] = {}
        self.forwards_at_save = 0
        self.loads: dict[int, Stack] = {}
        self.restored_at: dict[str, Stack] = {}
        # The ids of schedulers that are told the epoch, and so need not count it.
        self.told_the_epoch: set[int] = set()


def into_torch(watch: Watch, _: object) -> None:
    forwards.follow(watch)
    optimizer = torch.optim.Optimizer
    for name in ("__init__", "__setstate__"):
        wrap(watch, optimizer, name, _made)
    for name in ("state_dict", "__getstate__"):
        wrap(watch, optimizer, name, _asked_for_state)
    wrap(watch, torch.serialization, "save", partial(_save, "obj", "f"), torch)
    schedulers = (
        value for value in vars(torch.optim.lr_scheduler).values() if isinstance(value, type)
    )
    kinds = {kind for kind in schedulers if issubclass(kind, SCHEDULERS)}
    for kind in (torch.nn.Module, optimizer, SCALER, *kinds):
        wrap(watch, kind, "load_state_dict", _load)
    for kind in kinds - {torch.optim.lr_scheduler.ReduceLROnPlateau}:
        wrap(watch, kind, "step", _schedule)
    wrap(watch, torch.random, "set_rng_state", _set_random_state, torch)
    wrap(watch, torch.utils.data.DataLoader, "__iter__", _start_loader)
    saved, training = set(json.loads(os.environ[DRILL])), watch.part(_Training)

    def audit(event: str, arguments: tuple[Any, ...]) -> None:
        is_read = event == "open" and not arguments[2] & os.O_WRONLY and not training.steps
        if is_read and isinstance(arguments[0], (str, os.PathLike)):  # noqa: SIM102
            if os.path.realpath(arguments[0]) in saved:
                training.restored_at.setdefault("file", lines.stack())

    if saved:
        sys.addaudithook(audit)


def into_safetensors(watch: Watch, module: Any) -> None:
    wrap(watch, module, "save_file", partial(_save, "tensors", "filename"))


def _load(watch: Watch, call: Call) -> Iterator[None]:
    watch.part(_Training).loads[id(call.args[0])] = lines.stack()
    yield


def _schedule(watch: Watch, call: Call) -> Iterator[None]:
    if call.argument(1, "epoch") is not None:
        watch.part(_Training).told_the_epoch.add(id(call.args[0]))
    yield


def _set_random_state(watch: Watch, call: Call) -> Iterator[None]:
    stack = lines.stack()
    # torch puts the state back itself, as in activation checkpointing.
    if not lines.is_torchs(stack[0][0]):
        watch.part(_Training).restored_at["torch"] = stack
    yield


def _start_loader(watch: Watch, call: Call) -> Iterator[None]:
    watch.part(_Training).starts_loader = True
    yield


def _tell_of_save(watch: Watch, path: str | None, parts: set[str], saved: object) -> None:
    training = watch.part(_Training)
    in_background = training.worker != (os.getpid(), threading.get_ident())
    watch.send(
        Saving(
            kind="saving",
            steps=training.steps,
            time=time.time(),
            path=path,
            parts=sorted(parts),
            is_written=saved is not None,
            in_background=in_background,
            places={} if in_background else places_in(saved),
        )
    )
    if "bytes" not in parts and not in_background:
        training.random = random_states()
        training.forwards_at_save = watch.part(forwards.Forwards).count


def _asked_for_state(watch: Watch, call: Call) -> Iterator[None]:
    if watch.part(_Training).steps:
        _tell_of_save(watch, None, {"optimizer"}, None)
    yield


def _part(value: object) -> str | None:
    if isinstance(value, Mapping) and "param_groups" in value:
        return "optimizer"
    names = list(value) if isinstance(value, Mapping) else []
    has_weights = any(str(name).endswith(("weight", "bias")) for name in names)
    is_model = isinstance(value, torch.nn.Module) or (names and hasattr(value, "_metadata"))
    return "weights" if has_weights or is_model else None


def _save(what: str, where: str, watch: Watch, call: Call) -> Iterator[None]:
    if watch.part(_Training).steps:
        saved = call.argument(0, what)
        parts = {part for _, value in leaves(saved) if (part := _part(value))}
        # pickle and torch.distributed.checkpoint call this for each tensor.
        parts = {"bytes"} if files.is_torchs_own_call() else parts
        _tell_of_save(watch, files.path_of(call.argument(1, where)), parts, saved)
    yield


def _made(watch: Watch, call: Call) -> Iterator[None]:
    """torch's own hooks for a step came with 2.0, and are called twice for some optimizers."""
    yield
    kind = next(base for base in type(call.args[0]).__mro__ if "step" in vars(base))
    if watch.is_first(("drilled", kind)):
        wrap(watch, kind, "step", _step)


def _step(watch: Watch, call: Call) -> Iterator[None]:
    training, optimizer = watch.part(_Training), call.args[0]
    if training.is_stepping or any(_DISTRIBUTED_LOADER in path for path, _ in lines.stack()):
        return
    is_distributed = torch.distributed.is_available() and torch.distributed.is_initialized()
    rank = torch.distributed.get_rank() if is_distributed else 0
    training.worker = os.getpid(), threading.get_ident()
    is_wanted = watch.send(Stepping(kind="stepping", rank=rank, steps=training.steps))
    state = held_by(optimizer, training.loads, training.told_the_epoch) if is_wanted else None
    # Lightning runs the forward pass within the step.
    training.is_stepping = True
    yield
    training.is_stepping = False
    passes, called = watch.part(forwards.Forwards).take()
    random = random_states()
    if state is not None and call.error is None:
        watch.send(_measured(training, rank, optimizer, state, passes, called, random))
    training.steps, training.random, training.starts_loader = training.steps + 1, random, False


def _measured(
    training: _Training,
    rank: int,
    optimizer: Any,
    state: tuple[Held, list[ModelEntry]],
    passes: list[forwards.Forward],
    called: set[int],
    random: dict[str, str],
) -> Measured:
    held, slots = state
    held["restored_at"].update(training.restored_at)
    # A save may come between the passes whose gradients are added up.
    passes = [forward for forward in passes if forward.number > training.forwards_at_save] or passes
    buffers = {
        place: checksum for forward in passes[::-1] for place, checksum in forward.buffers.items()
    }
    for slot in slots:
        table = held["weights"] if slot.table == "weights" else held["others"]
        checksum = buffers.get((slot.layer, slot.name), slot.digest)
        table.setdefault(slot.key, []).append(checksum)
        if slot.loaded_at and not training.steps:
            held["restored_at"][f"{slot.key} {checksum}"] = slot.loaded_at
    at_pass = passes[0].random if passes else random
    gradients = (
        local(parameter.grad)
        for parameter in parameters_of(optimizer)
        if parameter.grad is not None
    )
    return Measured(
        kind="measured",
        rank=rank,
        steps=training.steps,
        held=held,
        used=[slot.key for slot in slots if slot.layer in called],
        late=[s.key for s in slots if s.is_buffer and (s.layer, s.name) not in buffers],
        batch=passes[0].batch if passes else None,
        starts_loader=training.starts_loader,
        random={
            name: (training.random.get(name, at_pass[name]), at_pass[name], random[name])
            for name in at_pass
        },
        gradient_norm=math.hypot(*(float(gradient.abs().float().norm()) for gradient in gradients)),
    )
