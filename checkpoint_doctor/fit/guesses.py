"""Suggests renames that cannot be proved, by shape, name and order."""

from collections.abc import Callable, Hashable, Mapping
from typing import TypeVar

from checkpoint_doctor.core.layout import Dims

_Sign = TypeVar("_Sign", bound=Hashable)

# Comparing names is quadratic, so larger sets of look-alikes are paired by order alone.
_MOST_COMPARED = 40
_CONVINCING_SIMILARITY = 75


def guess_renames(extra: Mapping[str, Dims], missing: Mapping[str, Dims]) -> dict[str, str]:
    """Pair the file's unexpected keys with the model's missing ones."""
    if not extra or not missing:
        return {}
    ours, theirs = _modules(extra), _modules(missing)
    guesses: dict[str, str] = {}
    for old, new in _pair(ours, theirs, lambda _, leaves: frozenset(leaves.items())).items():
        guesses |= {old + leaf: new + leaf for leaf in ours[old]}
    taken = set(guesses.values())
    rest = {name: shape for name, shape in extra.items() if name not in guesses}
    wanted = {name: shape for name, shape in missing.items() if name not in taken}
    return guesses | _pair(rest, wanted, lambda name, shape: (name.rpartition(".")[0], shape))


def _modules(shapes: Mapping[str, Dims]) -> dict[str, dict[str, Dims]]:
    modules: dict[str, dict[str, Dims]] = {}
    for name, shape in shapes.items():
        path, dot, leaf = name.rpartition(".")
        modules.setdefault(path + dot, {})[leaf] = shape
    return modules


_Item = TypeVar("_Item")


def _pair(
    ours: Mapping[str, _Item], theirs: Mapping[str, _Item], sign: Callable[[str, _Item], _Sign]
) -> dict[str, str]:
    alike: dict[_Sign, tuple[list[str], list[str]]] = {}
    for side, items in enumerate((ours, theirs)):
        for name, item in items.items():
            alike.setdefault(sign(name, item), ([], []))[side].append(name)
    pairs: dict[str, str] = {}
    for old, new in alike.values():
        small = max(len(old), len(new)) <= _MOST_COMPARED and len(old) * len(new) > 1
        by_name = _most_similar(old, new) if small else {}
        taken = set(by_name.values())
        left, right = [n for n in old if n not in by_name], [n for n in new if n not in taken]
        pairs |= by_name | (dict(zip(left, right, strict=True)) if len(left) == len(right) else {})
    return pairs


def _most_similar(old: list[str], new: list[str]) -> dict[str, str]:
    """Pair names that are each other's clear favourite."""
    from rapidfuzz.fuzz import ratio

    def favourite(name: str, others: list[str]) -> str | None:
        scores = sorted(((ratio(name, other), other) for other in others), reverse=True)
        tied = len(scores) > 1 and scores[0][0] == scores[1][0]
        return None if tied or scores[0][0] < _CONVINCING_SIMILARITY else scores[0][1]

    chosen = {name: favourite(name, new) for name in old}
    return {a: b for a, b in chosen.items() if b is not None and favourite(b, old) == a}
