"""The part of a weight that an operation sees, such as its transpose or a third of its rows."""

from __future__ import annotations

from collections.abc import Mapping
from math import prod
from typing import NamedTuple

import torch

from .terms import Dims, Term, cut, inverse, join, permute, reshape, source


class WeightWindow(NamedTuple):
    """A box in the weight, once that has the shape `frame`. `axes` gives the operation's order."""

    name: str
    whole: Dims
    frame: Dims
    corner: Dims
    size: Dims
    axes: Dims

    @property
    def shape(self) -> Dims:
        return tuple(self.size[axis] for axis in self.axes)

    @property
    def is_whole(self) -> bool:
        return self.size == self.frame

    def read(self) -> Term:
        term = reshape(source(self.name, self.whole), self.frame)
        for axis, (start, size) in enumerate(zip(self.corner, self.size)):
            term = cut(term, axis, start, start + size)
        return permute(term, self.axes)

    def stored(self, seen: Term) -> Term:
        """Undo `read`: turn what the operation should see into the values of the box."""
        return permute(reshape(seen, self.shape), inverse(self.axes))

    def within(self, weight: torch.Tensor) -> torch.Tensor:
        box = tuple(slice(start, start + size) for start, size in zip(self.corner, self.size))
        return weight.view(self.frame)[box]


def whole_window(name: str, shape: Dims) -> WeightWindow:
    return WeightWindow(name, shape, shape, (0,) * len(shape), shape, tuple(range(len(shape))))


def window_of(name: str, whole: Dims, view: torch.Tensor) -> WeightWindow | None:
    """The weight must be contiguous, and alone in its storage. None if the view is not a box."""
    seen = [(step, size) for size, step in zip(view.shape, view.stride()) if size > 1 and step]
    order = sorted(range(len(seen)), key=lambda axis: -seen[axis][0])
    steps, sizes = [seen[axis][0] for axis in order], [seen[axis][1] for axis in order]
    axes = inverse(order)
    if not steps or steps[-1] > 1:
        steps, sizes, axes = [*steps, 1], [*sizes, 1], (*axes, len(axes))
    outer = [prod(whole), *steps[:-1]]
    if any(above % step for above, step in zip(outer, steps)):
        return None
    frame = tuple(above // step for above, step in zip(outer, steps))
    corner = tuple(int(view.storage_offset()) % above // step for above, step in zip(outer, steps))
    if any(start + size > room for start, size, room in zip(corner, sizes, frame)):
        return None
    return WeightWindow(name, whole, frame, corner, tuple(sizes), axes)


def assembled(pieces: Mapping[WeightWindow, Term]) -> Term | None:
    """Return a weight's formula from those of its boxes; None unless they tile it on one axis."""
    windows = sorted(pieces, key=lambda window: window.corner)
    first = windows[0]
    whole = next((window for window in windows if window.is_whole), None)
    if whole is not None:
        return reshape(pieces[whole], first.whole)
    axis = next(a for a, (size, room) in enumerate(zip(first.size, first.frame)) if size < room)
    reached = 0
    for window in windows:
        others = (*window.size[:axis], first.frame[axis], *window.size[axis + 1 :])
        if not window.frame == others == first.frame or window.corner[axis] != reached:
            return None
        reached += window.size[axis]
    if reached < first.frame[axis]:
        return None
    return reshape(join([pieces[window] for window in windows], axis), first.whole)
