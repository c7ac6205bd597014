"""Finds an adapter's layers in a base whose names have another prefix."""

from collections import Counter
from collections.abc import Collection, Iterable, Iterator


def places_in(base: Collection[str], names: Iterable[str]) -> dict[str, str]:
    """Return the base's name for each that has one. A doubtful change of prefix is not made."""
    wanted = list(dict.fromkeys(names))
    places = {name: name for name in wanted if name in base}
    left = [name for name in wanted if name not in places]
    by_ending: dict[str, list[str]] = {}
    for name in base if left else ():
        for start, ending in _splits(name):
            by_ending.setdefault(ending, []).append(start)
    while left:
        taken = set(places.values())
        votes = Counter(
            (old, new)
            for name in left
            for old, ending in _splits(name)
            for new in by_ending.get(ending, ())
            if new + ending not in taken and _differ_at_the_end(old, new)
        )
        best = votes.most_common(2)
        if not best or (best[1:] and best[1][1] == best[0][1]):
            break
        (old, new), _ = best[0]
        moved = {name: new + name.removeprefix(old) for name in left if name.startswith(old)}
        places |= {name: to for name, to in moved.items() if to in base and to not in taken}
        left = [name for name in left if name not in places]
    return places


def _splits(name: str) -> Iterator[tuple[str, str]]:
    """A prefix never holds a block's number, nor the layer's own name."""
    words = name.split(".")
    numbered = (at for at, word in enumerate(words) if word.isdecimal())
    # The name of the list of blocks stays, so `layers.0` is not taken for `experts.0`.
    for count in range(max(next(numbered, len(words) - 1), 1)):
        yield "".join(f"{word}." for word in words[:count]), ".".join(words[count:])


def _differ_at_the_end(old: str, new: str) -> bool:
    """Accept only the shortest spelling of a change, and only one that adds or drops words.

    `text_model.` for `vision_model.` would be another part of the model, not another prefix.
    """
    ours, theirs = old.split(".")[:-1], new.split(".")[:-1]
    is_nested = set(ours) <= set(theirs) or set(theirs) <= set(ours)
    return ours[-1:] != theirs[-1:] and is_nested
