"""The two models, prepared so that every use of a weight can be seen and told from the others."""

from __future__ import annotations

from collections.abc import Callable
from difflib import SequenceMatcher
from typing import NamedTuple

import torch
from torch import nn

from ..running.loading import State
from ..tensors import has_plain_values, identity, slots
from .operations import WeightViews
from .terms import Term, evaluate
from .windows import WeightWindow


class SavedTensors(NamedTuple):
    """The tensors of a state dict, each under its first name."""

    tensors: State
    # The first name of each of them, by all its names.
    firsts: dict[str, str]
    # Parameters, and the statistics of norms. The others are mostly masks and tables.
    learnt: set[str]


def saved_in(model: nn.Module) -> SavedTensors:
    saved = SavedTensors({}, {}, set())
    seen: dict[object, str] = {}
    for name, module, table, leaf in slots(model):
        tensor = table[leaf]
        if tensor is None or leaf in module._non_persistent_buffers_set:
            continue
        if has_plain_values(tensor):
            first = saved.firsts[name] = seen.setdefault(identity(tensor), name)
            saved.tensors.setdefault(first, tensor)
            is_learnt = table is module._parameters or "running_mean" in module._buffers
            saved.learnt.update([first] if is_learnt and tensor.is_floating_point() else [])
    return saved


def set_values(model: nn.Module, saved: SavedTensors, values: State) -> None:
    for name, _, table, leaf in slots(model):
        tensor = table[leaf]
        if tensor is not None and saved.firsts.get(name) in values:
            tensor.data = values[saved.firsts[name]]


def _own_copy(tensor: torch.Tensor) -> torch.Tensor:
    return tensor.detach().clone(memory_format=torch.contiguous_format)


def _floats(saved: SavedTensors) -> State:
    return {name: t for name, t in saved.tensors.items() if t.is_floating_point() and t.numel()}


class OldSide:
    """The model that the file fits, loaded from it."""

    def __init__(self, model: nn.Module, state: State, device: str) -> None:
        self.keys = _keys(saved_in(model), state)
        self.model = model.to(device)
        self.saved = saved_in(model)
        self.real = {name: tensor.data for name, tensor in self.saved.tensors.items()}
        self.weights = _floats(self.saved)

    def constants(self, state: State, build: Callable[[], nn.Module]) -> list[str]:
        """Return the keys of counters, and of buffers that a new build has with the same values."""
        keys = {name: key for name, key in self.keys.items() if name not in self.saved.learnt}
        floats = [name for name, key in keys.items() if state[key].is_floating_point()]
        fresh = saved_in(build()).tensors if floats else {}
        for name in floats:
            stored = state[keys[name]]
            if name not in fresh or not torch.equal(fresh[name].to(stored.dtype), stored):
                del keys[name]
        return list(keys.values())

    def randomise(self) -> None:
        """Zero biases and equal norms would hide a wrong pairing, which a recipe would repeat."""
        generator = torch.Generator().manual_seed(0)
        parameters = {n: t for n, t in self.weights.items() if isinstance(t, nn.Parameter)}
        frozen = {name for name, tensor in parameters.items() if not tensor.requires_grad}
        # A few frozen ones are tables, which the other model may compute for itself.
        changing = self.saved.learnt - (frozen if 4 * len(frozen) < len(parameters) else set())
        self.set(
            {n: _random(t, generator) if n in changing else t for n, t in self.weights.items()}
        )

    def set(self, values: State) -> None:
        set_values(self.model, self.saved, {n: _own_copy(t) for n, t in values.items()})


def _random(real: torch.Tensor, generator: torch.Generator) -> torch.Tensor:
    values = torch.rand(real.shape, generator=generator).sub_(0.5).to(real.device)
    if real.squeeze().dim() > 1:
        # A deviation of 0.7 / sqrt(inputs) keeps the signal alive, and rounding errors small.
        return values.mul_(2.4 * (real.numel() / len(real.squeeze())) ** -0.5)
    # Scales and variances must stay positive.
    return values.add_(
        float((real.min() >= 0 and real.max() > 0) or real.mean() > real.abs().mean() * 0.8)
    )


def _keys(saved: SavedTensors, state: State) -> dict[str, str]:
    """Find the file's key for each tensor. A loader may have renamed it."""
    keys = {
        first: name
        for name, first in reversed(saved.firsts.items())
        if name in state and state[name].shape == saved.tensors[first].shape
    }
    left = {key: tensor for key, tensor in state.items() if key not in saved.firsts}
    for name, tensor in saved.tensors.items():
        if name not in keys:
            alike = [key for key, stored in left.items() if stored.shape == tensor.shape]
            same = [key for key in alike if left[key].data_ptr() == tensor.data_ptr()]
            same = same or [key for key in alike if _equal(left[key], tensor)]
            if same:
                keys[name] = max(same, key=lambda key: SequenceMatcher(None, key, name).ratio())
                del left[keys[name]]
    return keys


def _equal(stored: torch.Tensor, tensor: torch.Tensor) -> bool:
    head = (t.reshape(-1)[:16].to(tensor.dtype) for t in (stored, tensor))
    return torch.equal(*head) and torch.equal(stored.to(tensor.dtype), tensor)


class NewSide:
    """The model that is to get the weights."""

    def __init__(self, model: nn.Module, sources: State) -> None:
        self.model, self.saved = model, saved_in(model)
        self._sources = {name: tensor.detach() for name, tensor in sources.items()}
        set_values(model, self.saved, {n: _own_copy(t) for n, t in _floats(self.saved).items()})
        self.tensors = {name: tensor.detach() for name, tensor in _floats(self.saved).items()}
        self.weights = WeightViews(self.tensors)
        self.constants = {
            n: _own_copy(t) for n, t in self.tensors.items() if n not in self.saved.learnt
        }
        self._installed: dict[str, dict[WeightWindow, Term]] = {}

    def install(self, window: WeightWindow, term: Term) -> None:
        """Most of an attempt repeats the one before, whose values are still in place."""
        known = self._installed.setdefault(window.name, {})
        if known.get(window) != term:
            window.within(self.tensors[window.name]).copy_(evaluate(term, self._sources))
            apart = {box: t for box, t in known.items() if box.size == window.size != window.frame}
            self._installed[window.name] = {**apart, window: term}

    def restore(self, name: str) -> None:
        self.tensors[name].copy_(self.constants[name])
        self._installed.pop(name, None)
