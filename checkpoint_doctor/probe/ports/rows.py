"""The ways to make one layer's rows from those of the old layers that have the same input.

Each way has a cost, which says how unusual it is.
"""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from functools import lru_cache
from itertools import accumulate, combinations, permutations
from typing import NamedTuple

from .terms import Dims, Term, cut, join, permute, reshape

_MOST_PARTS = 4
_HIGHEST_COST = 3.25


class RowRange(NamedTuple):
    """Some rows of an old layer. With `groups`, as many come from each equal block of it."""

    layer: int
    start: int
    stop: int
    groups: int = 1

    @property
    def size(self) -> int:
        return self.stop - self.start

    def clashes(self, other: RowRange) -> bool:
        overlap = self.start < other.stop and other.start < self.stop
        return self.layer == other.layer and (overlap or self.groups != other.groups)


class Rotary(NamedTuple):
    """In each head, the first rows go from two halves to pairs, or back."""

    head: int
    turned: int
    to_pairs: bool

    def applied(self, term: Term) -> Term:
        rest, half = term.shape[1:], self.turned // 2
        heads = reshape(term, (-1, self.head, *rest))
        count, halves = heads.shape[0], (2, half) if self.to_pairs else (half, 2)
        split = reshape(cut(heads, 1, 0, self.turned), (count, *halves, *rest))
        swapped = permute(split, (0, 2, 1, *range(3, len(split.shape))))
        parts = [reshape(swapped, (count, self.turned, *rest))]
        if self.turned < self.head:
            parts.append(cut(heads, 1, self.turned, self.head))
        return reshape(join(parts, 1), term.shape)


class Rows(NamedTuple):
    parts: tuple[RowRange, ...]
    # In how many blocks the parts are interleaved, as by head.
    interleave: int = 1
    rotary: Rotary | None = None
    # The positions of the parts that `rotary` applies to.
    rotated: Dims = ()

    def applied(self, layers: Sequence[Term]) -> Term:
        """The layers are weights or biases, with their rows on the first axis."""
        terms = []
        for position, part in enumerate(self.parts):
            term, groups = layers[part.layer], part.groups
            if groups > 1:
                blocks = reshape(term, (groups, -1, *term.shape[1:]))
                taken = cut(blocks, 1, part.start // groups, part.stop // groups)
                term = reshape(taken, (-1, *term.shape[1:]))
            else:
                term = cut(term, 0, part.start, part.stop)
            terms.append(
                self.rotary.applied(term) if self.rotary and position in self.rotated else term
            )
        if self.interleave == 1:
            return join(terms, 0)
        rest = terms[0].shape[1:]
        return reshape(
            join([reshape(t, (self.interleave, -1, *rest)) for t in terms], 1), (-1, *rest)
        )


def _rotaries(heads: Dims) -> Iterator[tuple[float, Rotary]]:
    for head in heads:
        for turned in heads:
            if 2 < turned <= head and turned % 2 == 0:
                # For 4 rows, both directions are the same.
                directions = (True, False) if turned > 4 else (True,)
                cost = 1.75 if turned < head else 1.0
                # Rotary code cuts each head in two, so a half is seldom the head.
                if 2 * head in heads:
                    cost += 0.5
                yield from ((cost, Rotary(head, turned, to_pairs)) for to_pairs in directions)


def _blocks(sizes: Dims, heads: Dims) -> Iterator[tuple[float, int]]:
    """Yield the numbers of blocks in which parts of these sizes may be interleaved."""
    yield 0, 1
    if len(sizes) == 1:
        return
    least = min(sizes)
    counts = {least // head for head in heads if least % head == 0}
    # Gates and values may alternate row by row.
    if len(sizes) in (2, 4) or len(set(sizes)) == 1:
        counts.add(least)
    for count in sorted(counts - {1}):
        if all(size % count == 0 for size in sizes):
            yield 1.5 if count == least else 1, count


def _cuttings(size: int, wanted: int, heads: Dims) -> Iterator[tuple[float, Dims]]:
    yield from ((0.5 if n == 4 else 0, (size // n,) * n) for n in (2, 3, 4) if size % n == 0)
    # Queries may have more heads than keys and values.
    smaller = {n for head in heads for n in range(head, size // 3, head) if (size - 2 * n) % n == 0}
    for small in sorted(smaller):
        large = size - 2 * small
        yield from (
            (0.5, (large, small, small)),
            (1, (small, small, large)),
            (1, (small, large, small)),
        )
    if wanted < size and size != 2 * wanted:
        yield from ((0.75, (wanted, size - wanted)), (0.75, (size - wanted, wanted)))


def _pools(
    sizes: Dims, wanted: int, heads: Dims
) -> Iterator[tuple[float, list[RowRange], int | None]]:
    """Yield the parts to choose from, with the layer that was cut for them."""
    whole = [RowRange(layer, 0, size) for layer, size in enumerate(sizes)]
    yield 0, whole, None
    for layer, size in enumerate(sizes):
        others, needless = whole[:layer] + whole[layer + 1 :], float(size <= wanted)
        for cost, cutting in _cuttings(size, wanted, heads):
            ends = [0, *accumulate(cutting)]
            for more, groups in _blocks(cutting, heads):
                parts = [
                    RowRange(layer, start, stop, groups) for start, stop in zip(ends, ends[1:])
                ]
                yield needless + cost + more, parts + others, layer


def _selections(
    sizes: Dims, wanted: int, heads: Dims
) -> Iterator[tuple[float, tuple[RowRange, ...]]]:
    for cost, pool, layer in _pools(sizes, wanted, heads):
        for count in range(1, _MOST_PARTS + 1):
            for chosen in combinations(pool, count):
                is_cut = layer is None or any(part.layer == layer for part in chosen)
                if is_cut and sum(part.size for part in chosen) == wanted:
                    for parts in permutations(chosen):
                        yield cost + 0.25 * (parts != chosen) + 0.25 * (count > 1), parts
    # A layer for each head, or for each of many gates.
    for layer, size in enumerate(sizes):
        if size % wanted == 0 and size // wanted >= _MOST_PARTS:
            for start in range(0, size, wanted):
                # The first head starts a third of the rows, or is among the first three.
                cost = 0.25 if 3 * start % size == 0 else 0.75 if start < 3 * wanted else 1.25
                yield cost, (RowRange(layer, start, start + wanted),)


@lru_cache(256)
def _all_ways(sizes: Dims, wanted: int, heads: Dims) -> dict[Rows, float]:
    ways: dict[Rows, float] = {}
    for cost, parts in _selections(sizes, wanted, heads):
        places = tuple(range(len(parts)))
        # Queries and keys are rotated, and values are not.
        choices = ([places] if len(parts) < 3 else []) + [*combinations(places, len(parts) - 1)]
        rotations = [(0.0, Rows(parts))] + [
            (more, Rows(parts, 1, rotary, rotated))
            for more, rotary in (_rotaries(heads) if len(parts) <= 3 else ())
            for rotated in choices
            if rotated and all(parts[place].size % rotary.head == 0 for place in rotated)
        ]
        for interleave_cost, interleave in _blocks(tuple(part.size for part in parts), heads):
            for more, rows in rotations:
                total, way = cost + interleave_cost + more, rows._replace(interleave=interleave)
                if total <= min(_HIGHEST_COST, ways.get(way, total)):
                    ways[way] = total
    return ways


@lru_cache(4096)
def ways(
    sizes: Dims, wanted: int, heads: Dims, taken: frozenset[RowRange], known: frozenset[Rotary]
) -> list[tuple[float, Rows]]:
    """The cheapest come first. Rows are used twice only if nothing else is left."""
    found = [
        (0.25 + max(0, cost - 1) if rows.rotary in known else cost, rows)
        for rows, cost in _all_ways(sizes, wanted, heads).items()
    ]
    free = [
        (cost, rows)
        for cost, rows in found
        if not any(part.clashes(other) for other in taken for part in rows.parts)
    ]
    return sorted(free or found, key=lambda item: item[0])
