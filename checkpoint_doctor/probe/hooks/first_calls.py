"""Follows the first call of each model after weights were read, and then gets out of the way.

A hook on the model itself would be pickled with it, and compiled by torch.jit.script. torch's
global hooks are neither.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, field
from functools import partial
from typing import Any, NamedTuple

import torch
from torch import nn

from ..tensors import layers_in, memory_of
from . import lines
from .events import Ran, Stack, Stepped
from .layer_calls import on_each_call
from .ledger import Ledger, take_account
from .models import ByModule, every_model
from .samples import is_traced
from .sources import Sources
from .steps import on_each_step
from .watch import Watch
from .wrapping import Call, wrap

# A model that is driven by `generate()` or `forward()` never shows that its first call has ended.
_MOST_CALLS = 20_000
# These may use the weights of their layers without calling them.
_FUSED = (nn.MultiheadAttention, nn.TransformerEncoderLayer)


class FirstCall(NamedTuple):
    """A layer that is called for the first time since weights were read, as a witness sees it."""

    layer: nn.Module
    arguments: tuple[Any, ...]
    # Of the model that it is in: its token, and the layer's name there.
    token: str
    name: str
    # Whether this call begins the model's.
    is_the_first: bool
    # Whether the model is in eval mode, or runs without gradients.
    predicts: bool
    # The model's file, if it has one, and the lines that loaded and that called the model.
    path: str | None
    loaded_at: Stack
    called_at: Stack


Listener = Callable[[Watch, FirstCall], None]


@dataclass
class _Run:
    """The first call of one model."""

    token: str
    predicts: bool
    called_at: Stack
    # By the identities of its layers.
    names: dict[int, str]
    path: str | None = None
    loaded_at: Stack = field(default_factory=list)
    # The tokens of the layers that were called, in order, each with its input's memory.
    called: dict[str, int | None] = field(default_factory=dict)
    # The layers that only make a module's second output, and that output, until a layer reads it.
    further_outputs: list[tuple[set[str], list[torch.Tensor]]] = field(default_factory=list)
    is_over: bool = False


class FirstCalls:
    def __init__(self) -> None:
        self.listeners: list[Listener] = []
        self._handles: list[Any] = []
        # The handles of other global hooks, which must go as well when the program compiles.
        self.until_compiled: list[Any] = []
        self._is_over = False
        self._reset()

    def _reset(self) -> None:
        self._calls = 0
        self._seen, self._runs = ByModule[bool](), ByModule[_Run]()
        # For each layer, the run of the model that it is in.
        self._within = ByModule[_Run]()
        self._outermost: ByModule[bool] | None = None

    def expect(self, watch: Watch) -> None:
        """Weights have just been read or loaded."""
        self.stop(watch)
        if not self._is_over:
            before, after = partial(self._before, watch), partial(self._after, watch)
            self._handles = on_each_call(watch, before, after)

    def stop(self, watch: Watch) -> None:
        while self._handles:
            self._handles.pop().remove()
        for model, run in self._runs.items():
            self._report(watch, model, run, is_complete=False)
        self._reset()

    def stop_for_good(self, watch: Watch) -> None:
        self._is_over = True
        while self.until_compiled:
            self.until_compiled.pop().remove()
        self.stop(watch)

    def _before(
        self, watch: Watch, layer: nn.Module, arguments: tuple[Any, ...], _: object
    ) -> None:
        self._calls += 1
        if self._calls > _MOST_CALLS:
            self.stop(watch)
        if not self._handles or self._seen.get(layer) or is_traced():
            return
        self._seen.put(layer, True)
        if is_the_first := self._within.get(layer) is None and has_tensors(layer):
            self._begin(watch, self._model_of(watch, layer))
        run, tracked = self._within.get(layer), watch.part(Ledger).layers.get(layer)
        if run is not None and not run.is_over:
            read = next(map(memory_of, _tensors(arguments)), None)
            run.further_outputs = [
                f for f in run.further_outputs if read not in [*map(memory_of, f[1])]
            ]
            if tracked is not None:
                run.called[tracked.token] = read
            if isinstance(layer, _FUSED):
                inner = map(watch.part(Ledger).layers.get, layers_in(layer))
                run.called.update({part.token: read for part in inner if part is not None})
        if run is not None:
            name, stacks = run.names.get(id(layer), ""), (run.loaded_at, run.called_at)
            call = FirstCall(
                layer, arguments, run.token, name, is_the_first, run.predicts, run.path, *stacks
            )
            for listener in self.listeners:
                watch.safely(listener, watch, call)

    def _model_of(self, watch: Watch, layer: nn.Module) -> nn.Module:
        """Searching the heap takes as long as a few steps of training, so it comes last."""
        loaded = [
            module for module, tracked in watch.part(Ledger).models.items() if tracked.is_loaded
        ]
        if holders := [module for module in loaded if _contains(module, layer)]:
            return max(holders, key=lambda module: len(list(layers_in(module))))
        if any(_contains(layer, module) for module in loaded):
            return layer
        if self._outermost is None:
            self._outermost = ByModule[bool]()
            for model in every_model():
                self._outermost.put(model, True)
        return next((m for m, _ in self._outermost.items() if _contains(m, layer)), layer)

    def _begin(self, watch: Watch, model: nn.Module) -> None:
        ledger = watch.part(Ledger)
        tracked = ledger.model(watch, model)
        names = {id(layer): name for name, layer in nn.Module.named_modules(model)}
        predicts = not (model.training and torch.is_grad_enabled())
        run = _Run(tracked.token, predicts, lines.stack(), names)
        for layer in layers_in(model):
            self._within.put(layer, run)
        # A model that has run since its own load stays as it was, whatever else is read.
        parts = [part for part in map(ledger.models.get, layers_in(model)) if part is not None]
        is_new = not all(part.is_settled for part in parts) or any(
            not read.holders for read in watch.part(Sources).with_weights()
        )
        if is_new and (account := take_account(watch, model)):
            run.path, run.loaded_at = account["path"], account["stack"]
            self._runs.put(model, run)
            for part in parts:
                part.is_settled = True
                ledger.have_run.add(part.token)

    def _after(self, watch: Watch, layer: nn.Module, output: object) -> None:
        run = self._within.get(layer)
        if run is None or run.is_over:
            return
        if isinstance(output, (tuple, Mapping)) and len(outputs := _tensors(output)) > 1:
            # A pooler reads the model's main output, which is whole without it.
            tokens = (watch.part(Ledger).layers.get(inner) for inner in layers_in(layer))
            inside = {inner.token for inner in tokens if inner is not None}
            order = [token for token in run.called if token in inside]
            reads = [run.called[token] == memory_of(outputs[0]) for token in order]
            if any(reads):
                run.further_outputs.append((set(order[reads.index(True) :]), outputs[1:]))
        if self._runs.get(layer) is run:
            self._report(watch, layer, run, is_complete=True)
            if not _is_anything_waiting(watch):
                self.stop(watch)

    def _report(self, watch: Watch, model: nn.Module, run: _Run, is_complete: bool) -> None:
        if not run.is_over:
            run.is_over = True
            aside = {token for tokens, _ in run.further_outputs for token in tokens}
            used, run.further_outputs = [token for token in run.called if token not in aside], []
            watch.send(
                Ran(
                    kind="ran",
                    token=run.token,
                    is_complete=is_complete,
                    predicts=run.predicts,
                    used=used,
                )
            )


def has_tensors(module: nn.Module) -> bool:
    return any(
        len(layer._parameters.keys()) or len(layer._buffers.keys()) for layer in layers_in(module)
    )


def _contains(model: nn.Module, layer: nn.Module) -> bool:
    return any(part is layer for part in layers_in(model))


def _tensors(values: Any) -> list[torch.Tensor]:
    items = values.values() if isinstance(values, Mapping) else values
    return [item for item in items if isinstance(item, torch.Tensor)]


def _is_anything_waiting(watch: Watch) -> bool:
    models = (model for _, model in watch.part(Ledger).models.items())
    return any(model.is_loaded and not model.is_settled for model in models) or any(
        not read.holders for read in watch.part(Sources).with_weights()
    )


def note_load(watch: Watch, module: nn.Module, path: str | None, has_failed: bool = False) -> None:
    """A loader was called on a model. Its account is taken now, since it may be freed unused."""
    model = watch.part(Ledger).model(watch, module)
    model.is_loaded, model.has_failed, model.is_settled = True, has_failed, False
    model.path, model.stack = path or model.path, lines.stack()
    watch.part(FirstCalls).expect(watch)
    if not has_failed:
        take_account(watch, module)


def settle(watch: Watch) -> None:
    """Take the account of each loaded model that has not been seen to run."""
    watch.part(FirstCalls).stop(watch)
    for module, model in watch.part(Ledger).models.items():
        if model.is_loaded and not (model.is_settled or model.has_failed):
            model.is_settled = True
            take_account(watch, module)


def start_afresh(watch: Watch) -> None:
    """One test's files are not meant for the next test's models."""
    settle(watch)
    for read in watch.part(Sources).with_weights():
        read.holders.add(token := watch.token())
        watch.part(Ledger).have_run.add(token)


def before_a_step(watch: Watch) -> None:
    ledger = watch.part(Ledger)
    if ledger.has_news or not ledger.has_stepped:
        settle(watch)
        ledger.has_stepped, ledger.has_news = True, False
        watch.send(Stepped(kind="stepped"))


def into_torch(watch: Watch, _: object) -> None:
    watch.undo.append(lambda: watch.safely(watch.part(FirstCalls).stop_for_good, watch))
    on_each_step(watch, lambda _: before_a_step(watch))


def into_dynamo(watch: Watch, module: Any) -> None:
    # Strict export starts at the second.
    for name in ("_compile", "get_traced_fn"):
        wrap(watch, module, name, _compiles)


def into_compiled_modules(watch: Watch, module: Any) -> None:
    wrap(watch, module.OptimizedModule, "__init__", _compiles)


def _compiles(watch: Watch, call: Call) -> Iterator[None]:
    """The compiler would trace global hooks, and warns of them."""
    if watch.is_first("compiles"):
        watch.part(FirstCalls).stop_for_good(watch)
    yield
