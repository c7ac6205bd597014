"""What a weight of the new model could be made of, given where the old model uses its own."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from itertools import permutations
from math import prod
from typing import NamedTuple, Union

import torch

from ..running.marks import Mark
from .operations import Operand, Product
from .rows import Rotary, RowRange, Rows, ways
from .terms import Dims, inverse
from .trace import Use, has_rows, share_rows
from .windows import WeightWindow

# How far two marks may lie apart, as a share of the largest value. Rounding in float32 stays well
# below it, and the two usual forms of GELU lie above.
TOLERANCE = 4e-5
# Added to an option for which no old use has the same input.
_GUESS_COST = 1.5
_MOST_CANDIDATES = 6

# A shape that values are given, and the order in which its axes are then put.
Shuffle = tuple[Dims, Dims]
# Old uses that count as one layer: one, or all those of separate heads.
Layer = tuple[Use, ...]


@dataclass
class UsedWeights:
    """What one attempt has used of the old model."""

    parts: dict[Use, list[RowRange]] = field(default_factory=dict)
    names: set[str] = field(default_factory=set)
    windows: set[WeightWindow] = field(default_factory=set)
    rotaries: set[Rotary] = field(default_factory=set)


class FromRows(NamedTuple):
    # Which group of old layers; 0 where the input says so.
    group: int
    rows: Rows
    columns: Shuffle | None = None


class FromWeight(NamedTuple):
    # Which of the candidates.
    rank: int
    shuffle: Shuffle | None = None
    # Whether the part that the old operation sees becomes the part that the new one sees.
    by_window: bool = False
    rotary: Rotary | None = None


# None keeps the value that a buffer is built with.
Option = Union[FromRows, FromWeight, None]


class Menu(NamedTuple):
    """The options for one weight, each with its cost, and what they refer to."""

    options: list[tuple[float, Option]]
    groups: Sequence[Sequence[Layer]] = ()
    candidates: Sequence[Use] = ()
    # The first old use with the same input. It shows that all choices on the way here were right.
    match: Use | None = None
    # Whether no old use has the same input, so that only later layers can confirm a choice.
    is_guess: bool = False


def _squeezed(shape: Dims) -> Dims:
    return tuple(size for size in shape if size > 1)


def _shuffles(old: Dims, new: Dims) -> Iterator[tuple[float, Shuffle | None]]:
    """Yield the ways to give values another shape, with the same number of elements."""
    old, new = _squeezed(old), _squeezed(new)
    yield 0 if old == new else 0.75, None
    for shape in dict.fromkeys((old, new)):
        for axes in list(permutations(range(len(shape))))[1:] if len(shape) <= 4 else ():
            if shape == old:
                fits = tuple(old[axis] for axis in axes) == new
                if fits or len(old) > len(new):
                    yield 0.5 if fits else 1, (old, axes)
            elif len(new) > len(old):
                yield 1, (tuple(new[axis] for axis in inverse(axes)), axes)


class OldUses:
    """The old model's uses of weights, to be looked up by their inputs."""

    def __init__(self, uses: list[Use]) -> None:
        self.uses = uses
        self.products = [use for use in uses if use.role is None]

    def for_product(
        self, product: Product, mark: Mark, rows: torch.Tensor | None, used: UsedWeights
    ) -> Menu:
        width = prod(product.shape[1:])
        wide = [use for use in self.products if prod(use.shape[1:]) == width]
        partners = [use for use in wide if use.mark and use.mark.matches(mark, TOLERANCE)]
        partners = partners or [use for use in wide if share_rows(use.rows, rows, TOLERANCE)]
        layers = _layers(partners, product.shape[0], mark.is_varied, used)
        if found := list(_from_rows(0, layers, product, used)):
            if _is_reordered(rows, partners[0].rows):
                # The same values in another order: either an earlier choice or the columns differ.
                costlier = [
                    (cost + _GUESS_COST * (way.columns is None), way) for cost, way in found
                ]
                return Menu([*costlier], [layers], is_guess=True)
            return Menu([*found], [layers], (), partners[0] if mark.is_varied else None)
        # Padding, or a step that one model takes earlier, can hide that the layers correspond.
        groups: list[list[Layer]] = []
        for use in wide:
            is_known = any(use in layer for group in groups for layer in group)
            if len(groups) < 2 and not is_known and not _is_used_up(use, used):
                same = [other for other in wide if other.mark == use.mark]
                groups.append(_layers(same, product.shape[0], True, used))
        options: list[tuple[float, Option]] = [
            (_GUESS_COST + cost + number, option)
            for number, layers in enumerate(groups)
            for cost, option in _from_rows(number, layers, product, used)
            if cost <= 0.25 or len(layers[0][0].shape) != len(product.shape)
        ]
        # The old model may prepare its weight before the product, as by copying or joining.
        loose = self.for_operand(Operand(("", 0), product.window), None, used, products=False)
        options += [(_GUESS_COST + cost, option) for cost, option in loose.options]
        return Menu(options, groups, loose.candidates, None, True)

    def for_operand(
        self, operand: Operand, mark: Mark | None, used: UsedWeights, *, products: bool = True
    ) -> Menu:
        window = operand.window
        fitting = [
            use
            for use in self.uses
            if (prod(use.window.whole) == prod(window.whole) or _windows_fit(use.window, window))
            and (products or use.role is not None)
        ]
        same = [u for u in fitting if mark and u.mark and u.mark.matches(mark, TOLERANCE)]
        match = same[0] if same and mark and mark.is_varied else None

        def is_used(use: Use) -> bool:
            if _windows_fit(use.window, window) and not (window.is_whole and use.window.is_whole):
                return use.window in used.windows
            return use.window.name in used.names

        # A weight serves twice only where its input says so, as in shared layers.
        free = [use for use in fitting if not is_used(use) or (match and use in same)]
        free.sort(
            key=lambda u: (
                not (match and u in same),
                is_used(u),
                bool(match) and u.role != operand.role,
            )
        )
        firsts = {use.window: use for use in reversed(free)}
        candidates = [use for use in free if firsts[use.window] is use][:_MOST_CANDIDATES]
        options = [
            (cost + rank * (1.5 if match else 0.5), option)
            for rank, use in enumerate(candidates)
            for cost, option in self._from_weight(rank, use.window, window, used)
        ]
        return Menu(sorted(options, key=lambda item: item[0]), (), candidates, match)

    def _from_weight(
        self, rank: int, old: WeightWindow, new: WeightWindow, used: UsedWeights
    ) -> Iterator[tuple[float, Option]]:
        if prod(old.whole) != prod(new.whole):
            for cost, shuffle in _shuffles(old.shape, new.shape):
                yield cost + 0.25, FromWeight(rank, shuffle, True)
            return
        for cost, shuffle in _shuffles(old.whole, new.whole):
            yield cost, FromWeight(rank, shuffle)
        # A norm between the projection and the rotation follows the projection's rows.
        for rotary in sorted(used.rotaries) if len(new.whole) == 1 else ():
            if new.whole[0] % rotary.head == 0:
                yield 0.25, FromWeight(rank, rotary=rotary)


def _is_reordered(new: torch.Tensor | None, old: torch.Tensor | None) -> bool:
    if new is None or old is None or len(new) != len(old):
        return False
    return not has_rows(new, old, 10 * TOLERANCE)


def _windows_fit(old: WeightWindow, new: WeightWindow) -> bool:
    return prod(old.size) == prod(new.size) and prod(old.whole) != prod(new.whole)


def _is_used_up(use: Use, used: UsedWeights) -> bool:
    parts = used.parts.get(use)
    return use.window in used.windows and (not parts or sum(p.size for p in parts) >= use.shape[0])


def _layers(partners: list[Use], wanted: int, is_varied: bool, used: UsedWeights) -> list[Layer]:
    firsts = {use.window: use for use in reversed(partners)}
    uses = [use for use in partners if firsts[use.window] is use]
    if len(uses) <= 4:
        return [(use,) for use in uses]
    if is_varied and len({use.shape for use in uses}) == 1 and wanted > uses[0].shape[0]:
        return [tuple(uses)]
    free = [use for use in uses if not _is_used_up(use, used)]
    return [(use,) for use in free[:_MOST_CANDIDATES]]


def _from_rows(
    group: int, layers: list[Layer], product: Product, used: UsedWeights
) -> Iterator[tuple[float, FromRows]]:
    if not layers:
        return
    sizes = tuple(sum(use.shape[0] for use in layer) for layer in layers)
    cuts = {size for layer in layers for use in layer for size in use.cuts}
    heads = tuple(sorted(n for n in cuts if n > 1 and any(size % n == 0 for size in sizes)))
    taken = frozenset(
        part._replace(layer=number)
        for number, layer in enumerate(layers)
        for part in used.parts.get(layer[0], ())
    )
    found = ways(sizes, product.shape[0], heads, taken, frozenset(used.rotaries))
    yield from ((cost, FromRows(group, rows)) for cost, rows in found)
    first = layers[0][0]
    if len(first.shape) > 2 and len(product.shape) > 2:
        # Two convolutions have their columns in the same order.
        return
    old = first.shape[1:] if len(first.shape) > 2 else first.features
    # The columns follow the order in which patches or feature maps are flattened.
    orders = [
        *_shuffles(old, (prod(old),)),
        *_shuffles((prod(first.shape[1:]),), product.shape[1:]),
    ]
    for _, columns in orders:
        if columns is not None:
            yield from ((c + 1.25, FromRows(group, rows, columns)) for c, rows in found[:2])
