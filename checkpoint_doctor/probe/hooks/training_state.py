"""Watches the loads of optimizers, schedulers and gradient scalers."""

from __future__ import annotations

import inspect
from collections.abc import Iterator, Mapping
from typing import Any

import torch

from ..tensors import is_strided
from . import lines
from .error_evidence import attach
from .models import every_model
from .sources import Sources
from .watch import Watch
from .wrapping import Call, wrap


def into_torch(watch: Watch, _: object) -> None:
    wrap(watch, torch.optim.Optimizer, "load_state_dict", _optimizer)
    wrap(watch, torch.optim.Optimizer, "__init__", _optimizes)
    for kind in _classes_in(torch.optim.lr_scheduler, "load_state_dict"):
        if not issubclass(kind, torch.optim.Optimizer):
            wrap(watch, kind, "load_state_dict", _scheduler)
    scaler = getattr(torch.amp, "GradScaler", None) or torch.cuda.amp.GradScaler
    wrap(watch, scaler, "load_state_dict", _scaler)


def _optimizes(watch: Watch, call: Call) -> Iterator[None]:
    call.as_a_whole = False
    if watch.is_first("optimizer"):
        watch.tell("optimizes")
    yield


def _classes_in(module: Any, method: str) -> list[type]:
    found = (kind for kind in vars(module).values() if isinstance(kind, type))
    return [kind for kind in dict.fromkeys(found) if hasattr(kind, method)]


def _parameters_by_class(module: Any) -> dict[str, list[str]]:
    """A state dict does not name its class, but its keys are mostly that class's parameters."""
    kinds = (kind for kind in _classes_in(module, "step") if kind.__name__[0] != "_")
    return {kind.__name__: list(inspect.signature(kind).parameters) for kind in kinds}


def _settings(group: Mapping[Any, Any]) -> dict[str, Any]:
    plain = (bool, int, float, str)
    return {str(key): value if type(value) in plain else None for key, value in group.items()}


def _layout(value: object) -> tuple[tuple[int, ...], tuple[int, ...]] | None:
    if type(value) not in (torch.Tensor, torch.nn.Parameter):
        return None
    assert isinstance(value, torch.Tensor)
    return (tuple(value.shape), value.stride()) if is_strided(value) else None


def _tell(watch: Watch, call: Call, kind: str, **facts: object) -> tuple[str, Any]:
    state, token = call.argument(1, "state_dict"), watch.token()
    reply = watch.tell(
        kind,
        token=token,
        text=None if call.error is None else str(call.error),
        path=watch.part(Sources).path_of(state),
        stack=lines.stack(),
        name=type(call.args[0]).__name__,
        is_none=state is None,
        saved=_settings(state) if isinstance(state, Mapping) else {},
        **facts,
    )
    if call.error is not None:
        attach(call.error, token=token)
    return token, reply


def _optimizer(watch: Watch, call: Call) -> Iterator[None]:
    optimizer, state = call.args[0], call.argument(1, "state_dict")
    groups = [
        {
            "settings": _settings(group),
            "layouts": list(map(_layout, group["params"])),
            "names": list(group.get("param_names", ())),
        }
        for group in optimizer.param_groups
    ]
    defaults = list(map(str, optimizer.defaults))
    yield
    is_whole = isinstance(state, Mapping) and {"state", "param_groups"} <= state.keys()
    saved_groups = [
        {
            "settings": _settings(group),
            "state": [
                {str(name): _layout(value) for name, value in state["state"].get(key, {}).items()}
                for key in group["params"]
            ],
            "names": list(group.get("param_names", ())),
        }
        for group in (state["param_groups"] if is_whole else ())
    ]
    token, may_mend = _tell(
        watch,
        call,
        "optimizer",
        groups=groups,
        **({} if call.error is None else _owners(optimizer)),
        saved_groups=saved_groups,
        # An optimizer fills in the settings that older versions of it did not save.
        lacking=[name for name in defaults if any(name not in g for g in optimizer.param_groups)],
        classes=_parameters_by_class(torch.optim),
    )
    if watch.fix and may_mend:
        _lay_out_like_parameters(optimizer)
        watch.tell("mended", token=token)


def _owners(optimizer: Any) -> dict[str, Any]:
    """Name the optimizer's parameters, and those of the same models that it leaves out."""
    own = {id(p) for group in optimizer.param_groups for p in group["params"]}
    models = [dict(model.named_parameters()) for model in every_model()]
    named = [
        item for table in models if own & set(map(id, table.values())) for item in table.items()
    ]
    names = {id(parameter): name for name, parameter in named}
    return {
        "owners": [[names.get(id(p)) for p in group["params"]] for group in optimizer.param_groups],
        "left_out": [name for name, parameter in named if id(parameter) not in own],
    }


def _lay_out_like_parameters(optimizer: Any) -> None:
    for parameter, state in optimizer.state.items():
        for name, value in list(state.items()):
            ours, its = _layout(value), _layout(parameter)
            if ours and its and ours[0] == its[0] and ours[1] != its[1]:
                state[name] = torch.empty_like(parameter, dtype=value.dtype).copy_(value)


def _scheduler(watch: Watch, call: Call) -> Iterator[None]:
    scheduler, state = call.args[0], call.argument(1, "state_dict")
    own = [name for name, value in vars(scheduler).items() if not callable(value)]
    rates = state.get("base_lrs") if isinstance(state, Mapping) else None
    yield
    _tell(
        watch,
        call,
        "scheduler",
        own=own,
        group_counts=(len(rates or ()), len(scheduler.optimizer.param_groups)),
        classes=_parameters_by_class(torch.optim.lr_scheduler),
    )


def _scaler(watch: Watch, call: Call) -> Iterator[None]:
    yield
    _tell(watch, call, "scaler", enabled=call.args[0].is_enabled())
