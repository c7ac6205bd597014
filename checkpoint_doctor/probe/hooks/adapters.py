"""Watches an adapter's load as a whole.

Each library builds the adapter's layers, renames its keys, and then loads with strict=False. That
last step leaves out the whole base on purpose, so it says nothing by itself.
"""

from __future__ import annotations

import os
import re
import sys
import traceback
from collections.abc import Collection, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, field
from functools import partial
from typing import Any

from torch import nn

from ..tensors import all_tensors, has_plain_values, shape_of
from . import lines
from .error_evidence import attach, evidence_of
from .events import AdapterLoad, AdapterStep, Dims, Objections, Tally
from .folders import on_disk
from .live_model import described
from .sources import Sources
from .state_dicts import objections_of
from .watch import Watch
from .wrapping import Call, wrap

_FACTOR = r"\.lora_(embedding_)?[AB]\.{}(\.|$)"
_UP = r"\.lora_(embedding_)?B\.{}(\.weight)?$"
# PEFT saves these beside the key that it reads, once an embedding has grown.
_SPARE_COPY = re.compile(r"\.(original_module|modules_to_save)\.")


@dataclass
class _Load:
    # The calls of `load_state_dict` within it.
    calls: list[Call] = field(default_factory=list)
    # What became of each model that took a part of the adapter. None if all went well.
    steps: list[AdapterStep | None] = field(default_factory=list)


def into_peft_models(watch: Watch, module: Any) -> None:
    wrap(watch, module.PeftModel, "from_pretrained", partial(_whole, 1, (2, "model_id")))
    wrap(watch, module.PeftModel, "load_adapter", partial(_whole, 0, (1, "model_id")))


def into_peft_functions(watch: Watch, module: Any) -> None:
    name = "set_peft_model_state_dict"
    homes = ("peft", "peft.utils", "peft.peft_model")
    exporters = [sys.modules[home] for home in homes if sys.modules.get(home)]
    for exporter in exporters:
        # If it was imported during an earlier `watch`, it has kept that one's wrapper.
        if getattr(vars(exporter).get(name), "__wrapped__", None) is vars(module)[name]:
            setattr(exporter, name, vars(module)[name])
    wrap(watch, module, name, _set_state, *exporters)


def into_transformers(watch: Watch, module: Any) -> None:
    wrap(watch, module.PeftAdapterMixin, "load_adapter", _load_adapter)


def into_diffusers(watch: Watch, module: Any) -> None:
    hook = partial(_whole, 0, (1, "pretrained_model_name_or_path_or_dict"))
    for kind in list(vars(module).values()):
        if isinstance(kind, type) and kind.__module__ == module.__name__:
            wrap(watch, kind, "load_lora_weights", hook)
            wrap(watch, kind, "load_lora_adapter", hook)


@contextmanager
def _within(watch: Watch, call: Call, model: object, source: object) -> Iterator[_Load]:
    """Loaders call each other. The outermost reports for all."""
    if (outer := getattr(watch.thread, "adapter", None)) is not None:
        yield outer
        return
    load = watch.thread.adapter = _Load()
    # A loader may take the keys out of the dict that it is given.
    keys = list(map(str, source)) if isinstance(source, Mapping) else None
    path = _path_of(watch, call, source)
    try:
        yield load
    finally:
        watch.thread.adapter = None
    is_swapped = call.kwargs.get("hotswap") is True or getattr(model, "_hotswap_enabled", False)
    is_idle = not (load.steps or load.calls or is_swapped)
    _report(watch, call, model, load.steps, path, keys, is_idle)


def _path_of(watch: Watch, call: Call, source: object) -> str | None:
    if isinstance(source, Mapping):
        return watch.part(Sources).path_of(source)
    named = call.kwargs.get("weight_name")
    path = on_disk(source, call.kwargs, named or "adapter_config.json")
    return os.path.join(path, named) if path and named and os.path.isdir(path) else path


def _whole(model_at: int, source: tuple[int, str], watch: Watch, call: Call) -> Iterator[None]:
    with _within(watch, call, call.argument(model_at, "model"), call.argument(*source)):
        yield


def _set_state(watch: Watch, call: Call) -> Iterator[None]:
    model, state = call.argument(0, "model"), call.argument(1, "peft_model_state_dict")
    with _within(watch, call, model, state) as load:
        start = len(load.calls)
        yield
        name = call.argument(2, "adapter_name", "default")
        for inner in load.calls[start : start + 1]:
            given = inner.argument(1, "state_dict")
            shapes = {key: shape_of(t) or () for key, t in given.items() if hasattr(t, "is_nested")}
            load.steps.append(_step(watch, model, name, objections_of(inner), shapes))


def _load_adapter(watch: Watch, call: Call) -> Iterator[None]:
    model, state = call.args[0], call.kwargs.get("adapter_state_dict")
    source = call.argument(1, "peft_model_id") if state is None else state
    with _within(watch, call, model, source) as load:
        start = len(load.steps)
        yield
        # From version 5 on, transformers loads the tensors without PEFT.
        info = call.result
        for frame, _ in traceback.walk_tb(call.error.__traceback__ if call.error else None):
            info = frame.f_locals.get("loading_info", info)
        if len(load.steps) == start and hasattr(info, "missing_keys"):
            name = call.argument(2, "adapter_name") or "default"
            load.steps.append(_step_from(watch, model, name, vars(info)))


def objections_in(info: Mapping[str, Any]) -> Objections:
    """`info` is the outcome of a load, as transformers and diffusers report it."""
    return Objections(
        missing=list(info["missing_keys"]),
        unexpected=list(info["unexpected_keys"]),
        mismatched=[row if isinstance(row, str) else row[0] for row in info["mismatched_keys"]],
        error=next(iter(info.get("error_msgs") or ()), None),
    )


def _step_from(
    watch: Watch, model: nn.Module, name: str, info: Mapping[str, Any]
) -> AdapterStep | None:
    shapes = {row[0]: tuple(row[1]) for row in info["mismatched_keys"] if not isinstance(row, str)}
    return _step(watch, model, name, objections_in(info), shapes)


def within_from_pretrained(
    watch: Watch, call: Call, model: nn.Module, path: str | None, info: Mapping[str, Any]
) -> None:
    """Report on an adapter that transformers has loaded together with its base."""
    step = _step_from(watch, model, call.kwargs.get("adapter_name", "default"), info)
    _report(watch, call, model, [step], path, None, False)


def _step(
    watch: Watch, model: nn.Module, name: str, outcome: Objections, shapes: dict[str, Dims]
) -> AdapterStep | None:
    config, tensors = model.peft_config[name], all_tensors(model)  # type: ignore[index]
    missed, unexpected = set(outcome["missing"]), sorted(outcome["unexpected"])
    filled = {id(tensor) for key, tensor in tensors.items() if key not in missed}
    factors = list(filter(re.compile(_FACTOR.format(re.escape(name))).search, tensors))
    missing = [key for key in factors if id(tensors[key]) not in filled]
    unexpected = [key for key in unexpected if not _SPARE_COPY.search(key)]
    if _value(config.peft_type) != "LORA":  # type: ignore[union-attr]
        # Other kinds share tensors between layers, or load them after this step.
        is_lost = len(unexpected) == len(shapes) and not hasattr(model, "prompt_encoder")
        missing, unexpected = [], unexpected if is_lost else []
    ups = [tensors[key] for key in filter(re.compile(_UP.format(re.escape(name))).search, factors)]
    is_untrained = bool(ups) and all(
        type(t) is nn.Parameter and has_plain_values(t) and not t.requires_grad and not t.any()
        for t in ups
    )
    if not (missing or unexpected or outcome["mismatched"] or is_untrained):
        return None
    return AdapterStep(
        name=name,
        model=described(watch, model),
        wrappers=_count_wrappers(model),
        factors=len(factors),
        missing=missing,
        unexpected=unexpected,
        mismatched={
            key: (shapes.get(key, ()), (shape_of(tensors[key]) if key in tensors else None) or ())
            for key in outcome["mismatched"]
        },
        saves_modules=bool(getattr(config, "modules_to_save", None)),
    )


def _value(kind: object) -> object:
    return getattr(kind, "value", kind)


def _count_wrappers(model: nn.Module) -> int:
    kind = getattr(sys.modules.get("peft"), "PeftModel", ())
    return sum(isinstance(module, kind) for module in model.modules())


def _report(
    watch: Watch,
    call: Call,
    model: object,
    steps: Collection[AdapterStep | None],
    path: str | None,
    keys: list[str] | None,
    is_idle: bool,
) -> None:
    troubles, token = list(filter(None, steps)), watch.token()
    if call.error is None and not troubles and not is_idle:
        watch.send(Tally(kind="counted", what="load"))
        return
    # The hook of the file's own reader has explained it.
    if call.error is not None and not troubles and "token" in evidence_of(call.error):
        return
    event = AdapterLoad(
        kind="adapter",
        token=token,
        text=None if call.error is None else str(call.error),
        path=path,
        stack=lines.stack(),
        loader=call.function.__name__,
        keys=keys,
        steps=troubles,
        model=described(watch, model) if isinstance(model, nn.Module) and not troubles else None,
    )
    watch.send(event)
    if call.error is not None:
        attach(call.error, token=token)
