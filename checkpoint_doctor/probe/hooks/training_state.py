"""Watches the loads of optimizers, schedulers and gradient scalers."""

from __future__ import annotations

import inspect
from collections.abc import Iterator, Mapping
from typing import Any

import torch

from ..tensors import is_strided
from . import contents, lines
from .error_evidence import attach
from .events import (
    LiveGroup,
    Mended,
    OptimizerLoad,
    SavedGroup,
    ScalerLoad,
    SchedulerLoad,
    StateLoad,
    Strided,
    Tally,
    WatchedCall,
)
from .sources import Sources
from .steps import SCALER
from .watch import Watch
from .wrapping import Call, wrap


def into_torch(watch: Watch, _: object) -> None:
    wrap(watch, torch.optim.Optimizer, "load_state_dict", _optimizer)
    wrap(watch, torch.optim.Optimizer, "__init__", _optimizes)
    for kind in _classes_in(torch.optim.lr_scheduler, "load_state_dict"):
        if not issubclass(kind, torch.optim.Optimizer):
            wrap(watch, kind, "load_state_dict", _scheduler)
    wrap(watch, SCALER, "load_state_dict", _scaler)


def _optimizes(watch: Watch, call: Call) -> Iterator[None]:
    if watch.is_first("optimizer"):
        watch.send(Tally(kind="counted", what="optimizer"))
    yield


def _classes_in(module: Any, method: str) -> list[type]:
    found = (kind for kind in vars(module).values() if isinstance(kind, type))
    return [kind for kind in dict.fromkeys(found) if hasattr(kind, method)]


def _parameters_by_class(module: Any) -> dict[str, list[str]]:
    """A state dict does not name its class, but its keys are mostly that class's parameters."""
    kinds = (kind for kind in _classes_in(module, "step") if kind.__name__[0] != "_")
    return {kind.__name__: list(inspect.signature(kind).parameters) for kind in kinds}


def _settings(group: Mapping[Any, Any]) -> dict[str, object]:
    plain = (bool, int, float, str)
    return {str(key): value if type(value) in plain else None for key, value in group.items()}


def _layout(value: object) -> Strided | None:
    if type(value) not in (torch.Tensor, torch.nn.Parameter):
        return None
    assert isinstance(value, torch.Tensor)
    return (tuple(value.shape), value.stride()) if is_strided(value) else None


def _attempt(watch: Watch, call: Call) -> WatchedCall:
    path, token = watch.part(Sources).path_of(call.argument(1, "state_dict")), watch.token()
    if call.error is not None:
        attach(call.error, token=token)
    text = None if call.error is None else str(call.error)
    return WatchedCall(token=token, text=text, path=path, stack=lines.stack())


def _state_load(watch: Watch, call: Call) -> StateLoad:
    state = call.argument(1, "state_dict")
    entries = list(map(str, state)) if isinstance(state, Mapping) else []
    return StateLoad(name=type(call.args[0]).__name__, entries=entries, **_attempt(watch, call))


def _optimizer(watch: Watch, call: Call) -> Iterator[None]:
    call.as_a_whole = True
    optimizer, state = call.args[0], call.argument(1, "state_dict")
    groups = [
        LiveGroup(
            settings=_settings(group),
            names=list(group.get("param_names", ())),
            layouts=list(map(_layout, group["params"])),
        )
        for group in optimizer.param_groups
    ]
    defaults = list(map(str, optimizer.defaults))
    yield
    if not isinstance(state, Mapping) and call.error is not None:
        watch.send(contents.of_a_state(state, _attempt(watch, call)))
        return
    is_whole = isinstance(state, Mapping) and {"state", "param_groups"} <= state.keys()
    saved_groups = [
        SavedGroup(
            settings=_settings(group),
            names=list(group.get("param_names", ())),
            states=[_layouts(state["state"].get(key, {})) for key in group["params"]],
        )
        for group in (state["param_groups"] if is_whole else ())
    ]
    event = OptimizerLoad(
        kind="optimizer",
        groups=groups,
        saved_groups=saved_groups,
        # An optimizer fills in the settings that older versions of it did not save.
        lacking=[name for name in defaults if any(name not in g for g in optimizer.param_groups)],
        classes=_parameters_by_class(torch.optim),
        **_state_load(watch, call),
    )
    if watch.send(event) and watch.fix:
        _lay_out_like_parameters(optimizer)
        watch.send(Mended(kind="mended", token=event["token"]))


def _layouts(state: Mapping[Any, Any]) -> dict[str, Strided]:
    return {str(name): layout for name, value in state.items() if (layout := _layout(value))}


def _lay_out_like_parameters(optimizer: Any) -> None:
    for parameter, state in optimizer.state.items():
        for name, value in list(state.items()):
            ours, its = _layout(value), _layout(parameter)
            if ours and its and ours[0] == its[0] and ours[1] != its[1]:
                state[name] = torch.empty_like(parameter, dtype=value.dtype).copy_(value)


def _scheduler(watch: Watch, call: Call) -> Iterator[None]:
    # A sequence of schedulers loads each of its parts.
    call.as_a_whole = True
    scheduler, state = call.args[0], call.argument(1, "state_dict")
    attributes = [name for name, value in vars(scheduler).items() if not callable(value)]
    rates = state.get("base_lrs") if isinstance(state, Mapping) else None
    yield
    event = SchedulerLoad(
        kind="scheduler",
        own=attributes,
        group_counts=(len(rates or ()), len(scheduler.optimizer.param_groups)),
        classes=_parameters_by_class(torch.optim.lr_scheduler),
        **_state_load(watch, call),
    )
    watch.send(event)


def _scaler(watch: Watch, call: Call) -> Iterator[None]:
    yield
    is_enabled = call.args[0].is_enabled()
    watch.send(ScalerLoad(kind="scaler", is_enabled=is_enabled, **_state_load(watch, call)))
