"""Recognises keys that are missing or extra because the number of layers changed."""

from collections.abc import Iterable, Iterator
from typing import NamedTuple


class DepthChange(NamedTuple):
    stack: str
    in_file: int
    in_model: int


def _layers(name: str) -> Iterator[tuple[str, int]]:
    parts = name.split(".")
    for position, part in enumerate(parts[:-1]):
        if part.isdecimal() and len(part) < 10:
            yield ".".join(parts[:position]), int(part)


def _stacks(names: Iterable[str]) -> dict[str, set[int]]:
    stacks: dict[str, set[int]] = {}
    for name in names:
        for stack, number in _layers(name):
            stacks.setdefault(stack, set()).add(number)
    return stacks


def depth_changes(
    names: Iterable[str], file_names: Iterable[str], model_names: Iterable[str]
) -> dict[str, DepthChange]:
    """Return, for each name that lies beyond the other side's last layer, the change."""
    ours, theirs = _stacks(file_names), _stacks(model_names)
    last = {
        stack: min(max(ours[stack]), max(theirs[stack])) for stack in ours.keys() & theirs.keys()
    }
    changes = {}
    for name in names:
        stack = next((s for s, number in _layers(name) if s in last and number > last[s]), None)
        if stack is not None:
            changes[name] = DepthChange(stack, len(ours[stack]), len(theirs[stack]))
    return changes
