"""Matches keys that provably name the same tensor. Every step is a look-up, never all pairs."""

from collections import Counter
from collections.abc import Iterable, Iterator, Mapping
from math import prod
from typing import NamedTuple

from checkpoint_doctor.core.layout import Dims
from checkpoint_doctor.core.model import ModelIndex
from checkpoint_doctor.matching.known_names import WRAPPERS
from checkpoint_doctor.matching.spellings import SPELLINGS, Spelling, usual_spelling

_DEEPEST_PREFIX = 4


class NameMatch(NamedTuple):
    name: str
    # None where at most wrappers and prefixes differ.
    spelling: Spelling | None = None


def unwrapped(name: str) -> str:
    *path, leaf = name.split(".")
    return ".".join([*(part for part in path if part not in WRAPPERS), leaf])


def part_of(name: str) -> str:
    """Return the model's own attribute that a key lies in, such as `encoder`."""
    return unwrapped(name).partition(".")[0]


def _by_canonical(names: Iterable[str]) -> dict[str, str]:
    pairs = [(usual_spelling(unwrapped(name)), name) for name in names]
    counts = Counter(canonical for canonical, _ in pairs)
    return {canonical: name for canonical, name in pairs if counts[canonical] == 1}


def _splits(name: str) -> Iterator[tuple[str, str]]:
    at = -1
    for _ in range(_DEEPEST_PREFIX):
        at = name.find(".", at + 1)
        if at < 0:
            return
        yield name[: at + 1], name[at + 1 :]


def match_names(shapes: Mapping[str, Dims], model: ModelIndex) -> dict[str, NameMatch]:
    """Return what each of the file's keys should be called, which is often what it is called."""
    result = {name: NameMatch(name) for name in shapes}
    known = {*model.tensors, *model.other_keys}
    if known >= shapes.keys() or shapes.keys() >= known:
        return result
    wanted = _by_canonical([*model.tensors, *model.other_keys, *model.non_persistent])
    strip, add = _prefix_change(_by_canonical(shapes), wanted, shapes, model)
    keeps_wrappers = any(unwrapped(name) != name for name in model.tensors)
    proposals = {}
    for name in shapes:
        plain = unwrapped(name)
        moved = add + plain.removeprefix(strip) if plain.startswith(strip) else plain
        if name not in known and usual_spelling(unwrapped(moved)) not in wanted:
            # A Lightning module that is nested in the model keeps its network under `model`.
            inner = moved.replace(".model.", ".", 1)
            moved = inner if usual_spelling(inner) in wanted else moved
        if name in known and moved == plain:
            continue
        target = moved if moved in known else wanted.get(usual_spelling(unwrapped(moved)))
        if target is None and name not in known:
            target = name if keeps_wrappers else moved
        if target not in (None, name) and (match := _as_match(moved, target, shapes[name], model)):
            proposals[name] = match
    # No rename may give two keys one name, or take the name of a key that stays.
    counts = Counter(match.name for match in proposals.values())
    unique = {name: match for name, match in proposals.items() if counts[match.name] == 1}
    return result | {n: m for n, m in unique.items() if m.name not in shapes or m.name in unique}


def _as_match(moved: str, target: str, shape: Dims, model: ModelIndex) -> NameMatch | None:
    if unwrapped(target) == moved:
        return NameMatch(target)
    wanted = model.tensors.get(target)
    if wanted is None or (wanted.shape is not None and prod(wanted.shape) != prod(shape)):
        return None
    used = (s for s in SPELLINGS if s.usual(moved) != moved or s.usual(target) != target)
    return NameMatch(target, next(used, None))


def _prefix_change(
    held: dict[str, str], wanted: dict[str, str], shapes: Mapping[str, Dims], model: ModelIndex
) -> tuple[str, str]:
    """Return the prefix to strip and the one to add, if just one change explains most keys."""
    hits: Counter[tuple[str, str]] = Counter()
    fits: Counter[tuple[str, str]] = Counter()

    def vote(change: tuple[str, str], name: str, target: str) -> None:
        hits[change] += 1
        fits[change] += target in model.tensors and model.tensors[target].shape == shapes[name]

    for canonical, name in held.items():
        for prefix, rest in _splits(canonical):
            if rest in wanted:
                vote((prefix, ""), name, wanted[rest])
    for canonical, target in wanted.items():
        for prefix, rest in _splits(canonical):
            if rest in held:
                vote(("", prefix), held[rest], target)

    def score(change: tuple[str, str]) -> tuple[int, int, bool]:
        return hits[change], fits[change], "model." in change

    ranked = sorted(hits, key=score, reverse=True)[:2]
    if not ranked or (len(ranked) == 2 and score(ranked[0]) == score(ranked[1])):
        return "", ""
    count = hits[ranked[0]]
    explains_most = 2 * count >= min(len(held), len(wanted))
    return ranked[0] if explains_most and count > len(held.keys() & wanted.keys()) else ("", "")


def whole_copies(shapes: Mapping[str, Dims], model: ModelIndex) -> list[str]:
    """Return the prefixes with most of the model's tensors, if more are there than without one."""
    counts = Counter(
        prefix
        for name, shape in shapes.items()
        for prefix, rest in _splits(name)
        if rest in model.tensors and model.tensors[rest].shape == shape
    )
    most = max(counts.values(), default=0)
    if 2 * most <= len(model.tensors) or most <= len(shapes.keys() & model.tensors.keys()):
        return []
    return [prefix for prefix, count in counts.items() if count == most]


def rename_modules(paths: Iterable[str], renames: Mapping[str, str]) -> dict[str, str]:
    """Return, for a state dict's `_metadata`, the old module path that each new path takes over."""
    moves: dict[str, str] = {}
    for old_name, new_name in renames.items():
        old, new = (usual_spelling(name).split(".")[:-1] for name in (old_name, new_name))
        moves.setdefault(".".join(old), ".".join(new))
        # Walk up both paths together, skipping the segments that only one has.
        while old:
            if new[-1:] == old[-1:] or len(new) == len(old):
                new = new[:-1]
            elif new and new[-1] in WRAPPERS:
                new = new[:-1]
                continue
            old = old[:-1]
            moves.setdefault(".".join(old), ".".join(new))
    result: dict[str, str] = {}
    for path in paths:
        parts = path.split(".") if path else []
        known = next((n for n in range(len(parts), 0, -1) if ".".join(parts[:n]) in moves), 0)
        base = moves.get(".".join(parts[:known]), "")
        # Modules are listed outside in, so the wrapped module's entry replaces its wrapper's.
        result[".".join(filter(None, [base, *parts[known:]]))] = path
    return result
