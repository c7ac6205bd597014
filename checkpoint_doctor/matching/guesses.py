"""Suggests renames that cannot be proved, by shape, name and order."""

import re
from collections.abc import Callable, Hashable, Mapping
from typing import TypeVar

from checkpoint_doctor.core.layout import Dims

_Sign = TypeVar("_Sign", bound=Hashable)

# Comparing names is quadratic, so larger sets of look-alikes are paired by order alone.
_MOST_COMPARED = 40
_CONVINCING_SIMILARITY = 75


def guess_renames(
    extra: Mapping[str, Dims], missing: Mapping[str, Dims], *, ordered: bool
) -> dict[str, str]:
    """Pair the file's unexpected keys with the model's missing ones.

    `ordered` says whether the file lists its keys as its model did, so that order is evidence.
    """
    if not extra or not missing:
        return {}
    ours, theirs = _modules(extra), _modules(missing)
    guesses: dict[str, str] = {}
    for old, new in _pair(ours, theirs, _outline, ordered).items():
        guesses |= {old + leaf: new + leaf for leaf in ours[old]}
    taken = set(guesses.values())
    rest = {name: shape for name, shape in extra.items() if name not in guesses}
    wanted = {name: shape for name, shape in missing.items() if name not in taken}
    return guesses | _pair(
        rest, wanted, lambda name, shape: (name.rpartition(".")[0], shape), ordered
    )


def _outline(_module: str, leaves: dict[str, Dims]) -> frozenset[tuple[str, Dims]]:
    # A load that finds no BatchNorm at all does not call its counter missing.
    return frozenset(item for item in leaves.items() if item[0] != "num_batches_tracked")


def _modules(shapes: Mapping[str, Dims]) -> dict[str, dict[str, Dims]]:
    modules: dict[str, dict[str, Dims]] = {}
    for name, shape in shapes.items():
        path, dot, leaf = name.rpartition(".")
        modules.setdefault(path + dot, {})[leaf] = shape
    return modules


_Item = TypeVar("_Item")


def _pair(
    ours: Mapping[str, _Item],
    theirs: Mapping[str, _Item],
    sign: Callable[[str, _Item], _Sign],
    ordered: bool,
) -> dict[str, str]:
    alike: dict[_Sign, tuple[list[str], list[str]]] = {}
    for side, items in enumerate((ours, theirs)):
        for name, item in items.items():
            alike.setdefault(sign(name, item), ([], []))[side].append(name)
    pairs: dict[str, str] = {}
    for look_alikes in alike.values():
        for old, new in _by_layer(*look_alikes):
            small = max(len(old), len(new)) <= _MOST_COMPARED and len(old) * len(new) > 1
            by_name = _most_similar(old, new) if small else {}
            taken = set(by_name.values())
            left, right = [n for n in old if n not in by_name], [n for n in new if n not in taken]
            if len(left) == len(right) and (ordered or len(left) == 1):
                pairs.update(zip(left, right, strict=True))
            pairs |= by_name
    return pairs


def _by_layer(old: list[str], new: list[str]) -> list[tuple[list[str], list[str]]]:
    """Split look-alikes by their layer numbers, if both sides number their layers alike."""
    layers: dict[tuple[str, ...], tuple[list[str], list[str]]] = {}
    for side, names in enumerate((old, new)):
        for name in names:
            numbers = tuple(part for part in name.split(".") if part.isdecimal())
            layers.setdefault(numbers, ([], []))[side].append(name)
    agree = all(len(ours) == len(theirs) for ours, theirs in layers.values())
    return list(layers.values()) if agree else [(old, new)]


def _telling_words(old: list[str], new: list[str]) -> dict[str, list[str]]:
    """Return each name's words, less those that every name on one side has."""
    words = {name: re.findall(r"[^\W\d_]+|\d+", name) for name in (*old, *new)}
    common: set[str] = set()
    for names in (old, new):
        if len(names) > 1:
            common |= set.intersection(*(set(words[name]) for name in names))
    return {name: [word for word in found if word not in common] for name, found in words.items()}


def _same_word(first: str, second: str) -> bool:
    """`q` stands for `query`, but layer 1 does not stand for layer 10."""
    if first.isdecimal():
        return first == second
    return first.startswith(second) or second.startswith(first)


def _most_similar(old: list[str], new: list[str]) -> dict[str, str]:
    """Pair names that are each other's clear favourite."""
    from rapidfuzz.fuzz import ratio

    words = _telling_words(old, new)

    def likeness(first: str, second: str) -> float:
        shared = sum(_same_word(a, b) for a in words[first] for b in words[second])
        return (
            ratio(" ".join(words[first]), " ".join(words[second])) + _CONVINCING_SIMILARITY * shared
        )

    scores = {(first, second): likeness(first, second) for first in old for second in new}

    def favourite(pairs: list[tuple[str, str]]) -> tuple[str, str] | None:
        best, *rest = sorted(pairs, key=scores.__getitem__, reverse=True)
        tied = bool(rest) and scores[rest[0]] == scores[best]
        return None if tied or scores[best] < _CONVINCING_SIMILARITY else best

    mutual = {favourite([(first, second) for first in old]) for second in new}
    chosen = (favourite([(first, second) for second in new]) for first in old)
    return dict(pair for pair in chosen if pair is not None and pair in mutual)
