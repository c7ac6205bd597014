"""Pairs things that their shapes cannot tell apart: by name first, and then by order."""

import re
from collections import Counter
from collections.abc import Callable, Hashable, Iterable
from dataclasses import dataclass, field
from itertools import combinations
from typing import TypeVar

from checkpoint_doctor.matching.guessing.assignment import best_assignment
from checkpoint_doctor.matching.guessing.words import likeness

_Key = TypeVar("_Key", bound=Hashable)
# Names in the file, and names in the model.
Sides = tuple[list[str], list[str]]
# Tells whether two things fit without any axis moving.
Exact = Callable[[str, str], bool]

# An assignment takes cubic time, so larger sets are split by their layers first.
_MOST_COMPARED = 48
_PATH_NUMBER = re.compile(r"(?<![^.])[0-9]+(?![^.])")
_DIGITS = re.compile(r"([0-9]+)")


def without_numbers(name: str) -> str:
    return _DIGITS.sub("*", name)


# Ways to write the name of a family of layers, the likeliest first.
_TEMPLATES: tuple[Callable[[str], str], ...] = (
    lambda name: _PATH_NUMBER.sub("*", name),
    lambda name: _PATH_NUMBER.sub("*", name, count=1),
    without_numbers,
)


@dataclass(slots=True)
class Pairing:
    pairs: dict[str, str] = field(default_factory=dict)
    # Sets within which one pairing is as good as another.
    doubts: list[Sides] = field(default_factory=list)

    def add(self, other: "Pairing") -> None:
        self.pairs |= other.pairs
        self.doubts += other.doubts


def grouped(names: Iterable[str], key: Callable[[str], _Key]) -> dict[_Key, list[str]]:
    groups: dict[_Key, list[str]] = {}
    for name in names:
        groups.setdefault(key(name), []).append(name)
    return groups


def counting_order(name: str) -> list[tuple[int, str]]:
    """A sort key by which layer 9 comes before layer 10."""
    return [(len(digits), digits) for digits in _DIGITS.findall(name)]


def pair_look_alikes(old: list[str], new: list[str], exact: Exact, *, ordered: bool) -> Pairing:
    """`ordered` says whether the file lists its names as its model declared them."""
    if len(old) == len(new) == 1:
        return Pairing({old[0]: new[0]})
    if not ordered and len(set(map(without_numbers, old))) == 1:
        old, ordered = sorted(old, key=counting_order), True
    small = max(len(old), len(new)) <= _MOST_COMPARED
    if not (small and ordered):
        pairing = _by_family(old, new, exact, ordered) or _by_layer(old, new, exact, ordered)
        if pairing is not None:
            return pairing
    if small:
        return _by_score(old, new, exact, ordered)
    if ordered and len(old) == len(new):
        return Pairing(dict(zip(old, new, strict=True)))
    return Pairing(doubts=[(old, new)])


def _by_family(old: list[str], new: list[str], exact: Exact, ordered: bool) -> Pairing | None:
    """Pair `blocks.*.q` with `layers.*.query` once, for all the layers."""
    for template in _TEMPLATES:
        ours, theirs = grouped(old, template), grouped(new, template)
        sizes = [Counter(map(len, side.values())) for side in (ours, theirs)]
        if sizes[0] == sizes[1] and len(ours) < len(old):
            break
    else:
        return None
    result = Pairing()
    for size in sizes[0]:
        names = ([n for n in side if len(side[n]) == size] for side in (ours, theirs))
        families = pair_look_alikes(
            next(names), next(names), lambda a, b: exact(ours[a][0], theirs[b][0]), ordered=ordered
        )
        for first, second in families.pairs.items():
            members = (sorted(f, key=counting_order) for f in (ours[first], theirs[second]))
            result.pairs.update(zip(*members, strict=True))
        result.doubts += [
            ([n for f in left for n in ours[f]], [n for f in right for n in theirs[f]])
            for left, right in families.doubts
        ]
    return result


def _by_layer(old: list[str], new: list[str], exact: Exact, ordered: bool) -> Pairing | None:
    """Pair layer by layer, where one side has all of the other's layer numbers."""
    ours, theirs = (
        grouped(names, lambda n: tuple(_PATH_NUMBER.findall(n))) for names in (old, new)
    )
    shared = [layer for layer in ours if layer in theirs]
    if len(shared) < 2 or len(shared) < min(len(ours), len(theirs)):
        return None
    if any(len(ours[layer]) != len(theirs[layer]) for layer in shared if layer):
        return None
    result = Pairing()
    for layer in shared:
        result.add(pair_look_alikes(ours[layer], theirs[layer], exact, ordered=ordered))
    return result


def _by_score(old: list[str], new: list[str], exact: Exact, ordered: bool) -> Pairing:
    """A shared word outweighs an exact shape, and that outweighs any order."""
    words = likeness(old, new, order_decides=ordered and len(old) == len(new))
    scores = [
        [2 * words[i][j] + exact(first, second) for j, second in enumerate(new)]
        for i, first in enumerate(old)
    ]
    if ordered and len(old) == len(new) and all(r[i] == max(r) for i, r in enumerate(scores)):
        return Pairing(dict(zip(old, new, strict=True)))
    weight = _MOST_COMPARED**3
    chosen = best_assignment(
        [[weight * s - (i - j) ** 2 for j, s in enumerate(row)] for i, row in enumerate(scores)]
    )
    rows, columns = _interchangeable(scores, chosen, ordered)
    pairs = {old[i]: new[j] for i, j in sorted(chosen.items()) if i not in rows}
    doubt = [old[i] for i in sorted(rows)], [new[j] for j in sorted(columns)]
    return Pairing(pairs, [doubt] if rows else [])


def _interchangeable(
    scores: list[list[int]], chosen: dict[int, int], ordered: bool
) -> tuple[set[int], set[int]]:
    """Return the rows and columns that could trade partners at no cost."""
    rows: set[int] = set()
    columns: set[int] = set()
    taken = set(chosen.values())
    for i, j in chosen.items():
        # Order cannot say which of several is the one without a partner.
        idle_rows = {
            r for r, row in enumerate(scores) if r not in chosen and row[j] == scores[i][j]
        }
        idle_columns = {c for c, s in enumerate(scores[i]) if c not in taken and s == scores[i][j]}
        if idle_rows or idle_columns:
            rows |= {i, *idle_rows}
            columns |= {j, *idle_columns}
    for (i, j), (k, m) in combinations(() if ordered else chosen.items(), 2):
        if scores[i][j] + scores[k][m] == scores[i][m] + scores[k][j]:
            rows |= {i, k}
            columns |= {j, m}
    return rows, columns
