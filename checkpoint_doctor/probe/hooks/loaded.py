"""Follows which of a model's tensors are loaded, and notices when one is initialised again."""

from __future__ import annotations

import re
import weakref
from collections.abc import Collection, Iterator
from dataclasses import dataclass, field
from functools import partial
from typing import Any

import torch
from torch import nn
from torch.multiprocessing.reductions import StorageWeakRef

from ..tensors import has_plain_values, identity, memory_of, shape_of, slots
from . import lines
from .methods import wrap_method
from .watch import Watch
from .wrapping import Call, wrap

_INITIALISERS = ("uniform_", "normal_", "fill_", "zero_")
# These overwrite a tensor in other ways than by one of those methods.
_FUNCTIONS = ("orthogonal_", "eye_", "_no_grad_trunc_normal_")
# PEFT trains a copy of a module that it saves whole.
_COPY = re.compile(r"\.modules_to_save\.[^.]+\.")


@dataclass
class _Layer:
    module: weakref.ref[nn.Module]
    token: str
    loaded: set[str] = field(default_factory=set)


@dataclass
class _Guarded:
    """A parameter as a file left it."""

    layer: _Layer
    leaf: str
    name: str
    version: int
    load: dict[str, Any]


def _original(name: str) -> str:
    return _COPY.sub(".original_module.", f".{name}")[1:]


class Loaded:
    """A tensor is known by its layer and its name there, which survive wrapping and `.to()`.

    It is known by its memory too, since a library may hand it to a layer that replaces its own.
    """

    def __init__(self) -> None:
        self._layers: dict[int, _Layer] = {}
        # Storages are referred to, since torch cannot swap a tensor that has a weak reference.
        self._memories: dict[object, Any] = {}
        self._guarded: dict[object, dict[str, _Guarded]] = {}
        # The tensors of which the doctor has heard that they lack their values.
        self._lacking: set[str] = set()
        self._is_guarding = False

    def _layer(self, watch: Watch, module: nn.Module) -> _Layer:
        layer = self._layers.get(key := id(module))
        if layer is None or layer.module() is not module:
            reference = weakref.ref(module, lambda _: self._layers.pop(key, None))
            layer = self._layers[key] = _Layer(reference, watch.token())
        return layer

    def _entries(self, watch: Watch, model: nn.Module) -> list[tuple[str, _Layer, str, Any]]:
        return [
            (name, self._layer(watch, module), leaf, table[leaf])
            for name, module, table, leaf in slots(model)
            if table[leaf] is not None
        ]

    def _note_memory(self, tensor: torch.Tensor) -> None:
        if has_plain_values(tensor) and type(tensor) is nn.Parameter and tensor.numel():
            memory = identity(tensor)
            if memory not in self._memories:
                storage: Any = getattr(torch.Tensor, "untyped_storage", torch.Tensor.storage)
                self._memories[memory] = StorageWeakRef(storage(tensor))  # type: ignore[no-untyped-call]

    def names_in(self, watch: Watch, model: nn.Module) -> set[str]:
        """Return the names of the tensors that some load has filled."""
        entries = self._entries(watch, model)
        names = {
            name
            for name, layer, leaf, tensor in entries
            if leaf in layer.loaded or identity(tensor) in self._memories
        }
        return {name for name, *_ in entries if {name, _original(name)} & names}

    def mark(self, watch: Watch, model: nn.Module, names: Collection[str]) -> None:
        for name, layer, leaf, tensor in self._entries(watch, model):
            if name in names:
                layer.loaded.add(leaf)
                self._note_memory(tensor)

    def record(
        self, watch: Watch, model: nn.Module, missed: Collection[str], path: str | None
    ) -> dict[str, str | None]:
        """Note a load. Return a token for each tensor that it missed; None if another did not."""
        entries = self._entries(watch, model)
        if path is not None:
            self._memories = {at: ref for at, ref in self._memories.items() if not ref.expired()}
        earlier = self.names_in(watch, model) if missed else ()
        filled = {id(t) for name, _, _, t in entries if name not in missed or name in earlier}
        tokens = {name: f"{layer.token}.{leaf}" for name, layer, leaf, _ in entries}
        for _, layer, leaf, tensor in entries:
            if id(tensor) in filled:
                layer.loaded.add(leaf)
                self._note_memory(tensor)
        if made_up := self._lacking.intersection(t for n, t in tokens.items() if n not in missed):
            self._lacking -= made_up
            watch.tell("filled", tokens=list(made_up))
        if path is not None:
            self._guard(watch, [entry for entry in entries if entry[0] not in missed], path)
        gaps = {
            name: None if id(tensor) in filled else tokens[name]
            for name, _, _, tensor in entries
            if name in missed
        }
        self._lacking.update(filter(None, gaps.values()))
        return gaps

    def _guard(self, watch: Watch, entries: list[tuple[str, _Layer, str, Any]], path: str) -> None:
        entries = [e for e in entries if type(e[3]) is nn.Parameter and not e[3].is_inference()]
        sizes = {name: tensor.numel() for name, _, _, tensor in entries}
        load = {"path": path, "load_stack": lines.stack(), "sizes": sizes, "load": watch.token()}
        for shape, known in list(self._guarded.items()):
            self._guarded[shape] = {t: g for t, g in known.items() if g.layer.module() is not None}
        for name, layer, leaf, tensor in entries:
            guarded = _Guarded(layer, leaf, name, tensor._version, load)
            self._guarded.setdefault(shape_of(tensor), {})[f"{layer.token}.{leaf}"] = guarded
        if not self._is_guarding:
            self._is_guarding = True
            for name in _INITIALISERS:
                wrap_method(watch, name, after=partial(self._overwritten, watch))
            for name in _FUNCTIONS:
                wrap(watch, nn.init, name, self._initialise)

    def _initialise(self, watch: Watch, call: Call) -> Iterator[None]:
        self._notice(watch, call.argument(0, "tensor"))
        yield

    def _overwritten(self, watch: Watch, tensor: torch.Tensor, _: object) -> None:
        if not getattr(watch.thread, "inside", False):
            self._notice(watch, tensor)

    def _notice(self, watch: Watch, tensor: torch.Tensor) -> None:
        known = self._guarded.get(shape_of(tensor), {})
        for token, guarded in list(known.items()):
            module = guarded.layer.module()
            parameter = None if module is None else module._parameters.get(guarded.leaf)
            # A parameter that has been trained since is no longer the file's.
            if parameter is None or parameter._version > guarded.version + 1:
                known.pop(token, None)
            elif memory_of(parameter) == memory_of(tensor):
                known.pop(token, None)
                if parameter.grad is None:
                    self._lacking.add(token)
                    facts = {"name": guarded.name, "slot": token, **guarded.load}
                    watch.tell("initialised", stack=lines.stack(), **facts)
