"""Chooses the order of each tensor's axes. Layers of one kind settle the square ones."""

from collections import Counter
from collections.abc import Hashable, Iterator, Sequence
from itertools import permutations
from typing import NamedTuple

from checkpoint_doctor.core import layout
from checkpoint_doctor.core.layout import Dims

# What turns another library's convolution kernel into torch's.
KERNEL_LAYOUTS: dict[Dims, str] = {
    (2, 1, 0): "TensorFlow, Flax",
    (3, 2, 0, 1): "TensorFlow, Flax",
    (4, 3, 0, 1, 2): "TensorFlow, Flax",
    (0, 2, 1): "MLX",
    (0, 3, 1, 2): "MLX, TensorFlow Lite",
    (0, 4, 1, 2, 3): "MLX",
    (1, 0, 2): "a transposed convolution",
    (1, 0, 2, 3): "a transposed convolution",
}
_HIGHEST_RANK = 6


class Placement(NamedTuple):
    """A tensor of the file, and its place in the model."""

    name: str
    shape: Dims
    wanted: Dims
    is_kernel: bool
    # Equal for layers that were probably saved alike: narrowly taken, and then widely.
    kinds: tuple[Hashable, ...]


def fitting_orders(shape: Dims, wanted: Dims) -> list[Dims]:
    if sorted(shape) != sorted(wanted):
        return []
    if len(shape) > _HIGHEST_RANK:
        by_size = sorted(range(len(shape)), key=shape.__getitem__)
        places = sorted(range(len(shape)), key=wanted.__getitem__)
        return [tuple(axis for _, axis in sorted(zip(places, by_size, strict=True)))]
    return [axes for axes in permutations(range(len(shape))) if layout.pick(shape, axes) == wanted]


def choose_orders(slots: Sequence[Placement]) -> dict[Placement, Dims]:
    """Return the order of axes for each slot in which any move."""
    turned = {
        s: orders
        for s in slots
        if s.shape != s.wanted and (orders := fitting_orders(s.shape, s.wanted))
    }
    shared: dict[Hashable, list[Dims]] = {}
    for slot, orders in turned.items():
        for kind in slot.kinds:
            shared[kind] = [axes for axes in shared.get(kind, orders) if axes in orders]
    chosen = {
        slot: _likeliest(next(filter(None, map(shared.get, slot.kinds)), orders), slot.is_kernel)
        for slot, orders in turned.items()
    }
    usual = {kind: axes for slot, axes in chosen.items() for kind in slot.kinds}
    votes: Counter[tuple[Hashable, str]] = Counter()
    undecided = []
    for slot in slots:
        axes = next((usual[kind] for kind in slot.kinds if kind in usual), None)
        if axes is None or len(layout.squeezed(slot.shape)) < 2:
            continue
        if slot not in chosen and layout.pick(slot.shape, axes) == slot.wanted:
            undecided.append((slot, axes))
        elif slot in chosen or slot.shape == slot.wanted:
            votes.update(dict.fromkeys(_places(slot), 1 if slot in chosen else -1))
    for slot, axes in undecided:
        if next((votes[place] for place in _places(slot) if place in votes), 0) >= 0:
            chosen[slot] = axes
    return chosen


def _likeliest(orders: list[Dims], is_kernel: bool) -> Dims:
    known = (axes for axes in KERNEL_LAYOUTS if is_kernel and axes in orders)
    return next(known, orders[0])


def _places(slot: Placement) -> Iterator[tuple[Hashable, str]]:
    """Yield where to look for layers like this one, the nearest first."""
    for kind in slot.kinds:
        name = slot.name
        while name:
            name = name.rpartition(".")[0]
            yield kind, name
