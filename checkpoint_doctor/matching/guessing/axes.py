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
    # Keys that are equal for layers which were probably saved alike, the most specific first.
    kinds: tuple[Hashable, ...]


def _fitting_orders(shape: Dims, wanted: Dims) -> list[Dims]:
    if sorted(shape) != sorted(wanted):
        return []
    if len(shape) > _HIGHEST_RANK:
        by_size = sorted(range(len(shape)), key=shape.__getitem__)
        places = sorted(range(len(shape)), key=wanted.__getitem__)
        return [tuple(axis for _, axis in sorted(zip(places, by_size, strict=True)))]
    return [axes for axes in permutations(range(len(shape))) if layout.pick(shape, axes) == wanted]


def choose_orders(placements: Sequence[Placement]) -> dict[Placement, Dims]:
    """Return the order of axes for each tensor whose axes must move."""
    turned = {
        p: orders
        for p in placements
        if p.shape != p.wanted and (orders := _fitting_orders(p.shape, p.wanted))
    }
    shared: dict[Hashable, list[Dims]] = {}
    for placement, orders in turned.items():
        for kind in placement.kinds:
            shared[kind] = [axes for axes in shared.get(kind, orders) if axes in orders]
    chosen = {}
    for placement, orders in turned.items():
        common = next(filter(None, map(shared.get, placement.kinds)), orders)
        chosen[placement] = _likeliest(common, placement.is_kernel)
    usual = {kind: axes for placement, axes in chosen.items() for kind in placement.kinds}
    # A square tensor fits either way, so it does what the nearest layers of its kind do.
    votes: Counter[tuple[Hashable, str]] = Counter()
    undecided = []
    for placement in placements:
        axes = next((usual[kind] for kind in placement.kinds if kind in usual), None)
        if axes is None or len(layout.squeezed(placement.shape)) < 2:
            continue
        if placement not in chosen and layout.pick(placement.shape, axes) == placement.wanted:
            undecided.append((placement, axes))
        elif placement in chosen or placement.shape == placement.wanted:
            vote = 1 if placement in chosen else -1
            votes.update(dict.fromkeys(_neighbourhoods(placement), vote))
    for placement, axes in undecided:
        if next((votes[near] for near in _neighbourhoods(placement) if near in votes), 0) >= 0:
            chosen[placement] = axes
    return chosen


def _likeliest(orders: list[Dims], is_kernel: bool) -> Dims:
    known = (axes for axes in KERNEL_LAYOUTS if is_kernel and axes in orders)
    return next(known, orders[0])


def _neighbourhoods(placement: Placement) -> Iterator[tuple[Hashable, str]]:
    """Yield where to look for layers like this one, the nearest first."""
    for kind in placement.kinds:
        name = placement.name
        while name:
            name = name.rpartition(".")[0]
            yield kind, name
