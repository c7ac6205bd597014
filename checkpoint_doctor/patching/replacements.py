"""Finds a few `str.replace` calls that make a whole set of renames."""

import re
from collections.abc import Iterable, Mapping
from difflib import SequenceMatcher

_MOST_REPLACEMENTS = 12


def renaming_code(renames: Mapping[str, str], kept: Iterable[str]) -> str | None:
    """Return an expression that gives the new name of a key `k`. The `kept` keys stay."""
    pairs = _replacements({**{name: name for name in kept}, **renames})
    if pairs is None:
        return None
    if len(pairs) == 1 and pairs[0][0] == "^":
        return f"{pairs[0][1][1:]!r} + k"
    if len(pairs) == 1 and pairs[0][0][0] == "^" and pairs[0][1] == "^":
        return f"k.removeprefix({pairs[0][0][1:]!r})"
    calls = "".join(f".replace({old!r}, {new!r})" for old, new in pairs)
    return f"('^' + k){calls}[1:]" if any(old[0] == "^" for old, _ in pairs) else f"k{calls}"


def _replacements(renames: Mapping[str, str]) -> list[tuple[str, str]] | None:
    """`^` stands for the start of a key. Each replacement is tried on all the keys."""
    now = {f"^{old}": f"^{new}" for old, new in renames.items()}
    if any("^" in old + new for old, new in renames.items()):
        return None
    pairs: list[tuple[str, str]] = []
    while wrong := [(old, new) for old, new in now.items() if old != new]:
        if len(pairs) == _MOST_REPLACEMENTS:
            return None
        options = _options(*wrong[0]) + _options(*wrong[-1])
        results = {pair: {k.replace(*pair): v for k, v in now.items()} for pair in options}
        best = min(options, key=lambda pair: (len(results[pair]) < len(now), _left(results[pair])))
        if len(results[best]) < len(now) or _left(results[best]) >= _left(now):
            return None
        pairs.append(best)
        now = results[best]
    return pairs or None


def _left(keys: Mapping[str, str]) -> int:
    """Count the segments that are still to be taken out or put in."""
    total = 0
    for old, new in keys.items():
        if old != new:
            total += sum(max(i2 - i1, j2 - j1) for _, i1, i2, j1, j2 in _changes(old, new))
    return total


def _segments(key: str) -> list[str]:
    return re.findall(r"\^|[^.]*\.|[^.]+", key)


def _changes(old: str, new: str) -> list[tuple[str, int, int, int, int]]:
    codes = SequenceMatcher(None, _segments(old), _segments(new), autojunk=False).get_opcodes()
    return [code for code in codes if code[0] != "equal"]


def _options(old: str, new: str) -> list[tuple[str, str]]:
    """Return each change of one key, with more and more of what stands around it."""
    ours, theirs, options = _segments(old), _segments(new), []
    for _, i1, i2, j1, j2 in _changes(old, new):
        for before, after in ((1, 0), (0, 0), (1, 1), (2, 0), (i1, 0), (i1, len(ours))):
            head, tail = ours[max(i1 - before, 0) : i1], ours[i2 : i2 + after]
            pair = "".join([*head, *ours[i1:i2], *tail]), "".join([*head, *theirs[j1:j2], *tail])
            if pair[0]:
                options.append(pair)
    return list(dict.fromkeys(options))
