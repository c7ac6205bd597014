"""Folds rows of keys that differ only in their numbers into one row of patterns."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

_NUMBER = re.compile(r"(?<![0-9])(0|[1-9][0-9]{0,8})(?![0-9])")
_LETTERS = "ijklmnpq"


@dataclass(frozen=True, slots=True)
class Family:
    """Rows such as `old.{i}.weight`, `new.{i+1}.weight`, with the values that each letter takes."""

    patterns: tuple[str, ...]
    numbers: dict[str, list[int]]
    # The positions of the rows that it stands for.
    members: list[int]


def families(rows: Sequence[Sequence[str]]) -> list[Family]:
    """The first text of a row determines the numbers in the others, so no pairing is hidden."""
    split = [[_NUMBER.split(text) for text in row] for row in rows]
    alike: dict[object, list[int]] = {}
    for position, row in enumerate(split):
        alike.setdefault(tuple(tuple(parts[::2]) for parts in row), []).append(position)
    found = (family for members in alike.values() for family in _fold(split, members))
    return sorted(found, key=lambda family: family.members[0])


def _fold(split: list[list[list[str]]], members: list[int]) -> Iterator[Family]:
    letters: dict[str, list[int]] = {}
    patterns = []
    for text, parts in enumerate(split[members[0]]):
        pattern = list(parts)
        for at in range(1, len(parts), 2):
            column = [int(split[member][text][at]) for member in members]
            if len(set(column)) == 1:
                continue
            name = _following(column, letters)
            if name is None and text == 0 and len(letters) < len(_LETTERS):
                letters[name := _LETTERS[len(letters)]] = column
            if name is None:
                for part in _divided(members, [*letters.values()] or [column]):
                    yield from _fold(split, part)
                return
            pattern[at] = f"{{{name}}}"
        patterns.append("".join(pattern))
    yield Family(tuple(patterns), {k: sorted(set(v)) for k, v in letters.items()}, members)


def _following(column: list[int], letters: dict[str, list[int]]) -> str | None:
    """Return `i` or `i+1` if the numbers keep a fixed distance from those of a letter."""
    for letter, values in letters.items():
        shift, *others = {number - value for number, value in zip(column, values, strict=True)}
        if not others:
            return f"{letter}{shift:+}" if shift else letter
    return None


def _divided(members: list[int], columns: list[list[int]]) -> list[list[int]]:
    """Divide the rows by the number that takes the fewest values."""
    parts: dict[int, list[int]] = {}
    for member, value in zip(members, min(columns, key=lambda c: len(set(c))), strict=True):
        parts.setdefault(value, []).append(member)
    return list(parts.values())
