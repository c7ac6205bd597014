"""Turns a chosen option into the formula for a weight of the new model."""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

from .options import FromRows, FromWeight, Layer, Menu, Shuffle, UsedWeights
from .terms import Term, join, permute, reshape, source, zeros
from .trace import Use
from .windows import WeightWindow, whole_window


class NewWeight(NamedTuple):
    window: WeightWindow
    # The values of the window's box.
    term: Term
    bias: Term | None = None
    # What the product gave in the old model, if it was taken over whole.
    result: Use | None = None


def make(
    menu: Menu, option: FromRows | FromWeight, window: WeightWindow, used: UsedWeights
) -> NewWeight:
    """Turn an option into a formula, and note what it uses up."""
    if isinstance(option, FromRows):
        return _make_from_rows(menu.groups[option.group], option, window, used)
    old = menu.candidates[option.rank].window
    used.names.add(old.name)
    used.windows.add(old)
    if option.by_window:
        return NewWeight(window, window.stored(_shuffled(old.read(), option.shuffle)))
    term = reshape(_shuffled(source(old.name, old.whole), option.shuffle), window.whole)
    term = option.rotary.applied(term) if option.rotary else term
    return NewWeight(whole_window(window.name, window.whole), term)


def _make_from_rows(
    layers: Sequence[Layer], option: FromRows, window: WeightWindow, used: UsedWeights
) -> NewWeight:
    rows = option.rows
    uses = [use for part in rows.parts for use in layers[part.layer]]
    for part in rows.parts:
        used.parts.setdefault(layers[part.layer][0], []).append(part)
    for box in (w for use in uses for w in (use.window, use.bias) if w is not None):
        used.names.add(box.name)
        used.windows.add(box)
    used.rotaries.update([rows.rotary] if rows.rotary else [])
    rest = uses[0].shape[1:]
    weights = [join([reshape(u.window.read(), (-1, *rest)) for u in layer], 0) for layer in layers]
    term = rows.applied(weights)
    if option.columns is not None:
        shape, axes = option.columns
        term = _shuffled(term, ((term.shape[0], *shape), (0, *(axis + 1 for axis in axes))))
    biases = [
        join([reshape(u.bias.read(), (-1,)) if u.bias else zeros(u.shape[:1]) for u in layer], 0)
        for layer in layers
    ]
    bias = rows.applied(biases) if any(use.bias for use in uses) else None
    return NewWeight(window, window.stored(term), bias, uses[0] if len(uses) == 1 else None)


def _shuffled(term: Term, shuffle: Shuffle | None) -> Term:
    return term if shuffle is None else permute(reshape(term, shuffle[0]), shuffle[1])
