"""Counts the layers of each stack, and recognises layers that were added, removed or renumbered."""

import re
from collections.abc import Iterable, Iterator, Mapping
from functools import lru_cache
from typing import NamedTuple

from checkpoint_doctor.core.layout import Dims

_RECURRENT_LAYER = re.compile(r"(?:weight|bias)_[ih][hr]_l([0-9]{1,4})(?:_reverse)?")
_BLOCK = re.compile(r"((?:[^.]+\.)*?[0-9]+)\.")


class DepthChange(NamedTuple):
    stack: str
    in_file: int
    in_model: int


def _layers(name: str) -> Iterator[tuple[str, int]]:
    parts = name.split(".")
    for position, part in enumerate(parts[:-1]):
        if part.isdecimal() and len(part) < 10:
            yield ".".join(parts[:position]), int(part)
    if recurrent := _RECURRENT_LAYER.fullmatch(parts[-1]):
        yield ".".join(parts[:-1]), int(recurrent[1])


def _stacks(names: Iterable[str]) -> dict[str, set[int]]:
    stacks: dict[str, set[int]] = {}
    for name in names:
        for stack, number in _layers(name):
            stacks.setdefault(stack, set()).add(number)
    return stacks


# A search for arguments asks about the same names after each of its builds.
@lru_cache(1 << 16)
def _all_numbers(name: str) -> tuple[tuple[str, int], ...]:
    numbers = re.finditer(r"[0-9]{1,6}", name)
    return tuple((name[: found.start()], int(found[0])) for found in numbers)


def layer_counts(names: Iterable[str], *, any_number: bool = False) -> dict[str, int]:
    """Return the length of each stack, such as `encoder.layers`, the outermost stack first.

    That is its highest number plus one, so layers without weights count too. A stack is a numbered
    container or a recurrent module. With `any_number`, `conv0` and `conv1` are also a stack.
    """
    counts: dict[str, int] = {}
    for name in names:
        for stack, number in _all_numbers(name) if any_number else _layers(name):
            counts[stack] = max(counts.get(stack, 0), number + 1)
    return counts


def block_of(name: str) -> str | None:
    """Return the outermost numbered block that a key lies in, such as `encoder.layers.3`."""
    found = _BLOCK.match(name)
    return found[1] if found else None


def depth_changes(
    names: Iterable[str], file_names: Iterable[str], model_names: Iterable[str]
) -> dict[str, DepthChange]:
    """Return, for each name that lies beyond the other side's last layer, the change."""
    ours, theirs, changes = _stacks(file_names), _stacks(model_names), {}
    shared_ends = {
        stack: min(max(ours[stack]), max(theirs[stack]))
        for stack in ours.keys() & theirs.keys()
        if len(ours[stack]) != len(theirs[stack])
    }
    for name in names:
        for stack, number in _layers(name):
            if number > shared_ends.get(stack, number):
                changes[name] = DepthChange(stack, len(ours[stack]), len(theirs[stack]))
                break
    return changes


def _renumbered(name: str, stack: str, number: int) -> str:
    head = f"{stack}." if stack else ""
    return f"{head}{number}.{name.removeprefix(head).partition('.')[2]}"


def renumberings(held: Mapping[str, Dims], wanted: Mapping[str, Dims | None]) -> dict[str, str]:
    """Pair the keys of a Sequential that gained or lost layers without weights, such as a ReLU."""
    ours, theirs = _stacks(held), _stacks(wanted)
    moves = {
        stack: dict(zip(sorted(numbers), sorted(theirs[stack]), strict=True))
        for stack, numbers in ours.items()
        if len(numbers) == len(theirs.get(stack, ())) and numbers != theirs[stack]
    }
    renames: dict[str, dict[str, str]] = {stack: {} for stack in moves}
    for name in held if moves else ():
        stack, number = next(((s, n) for s, n in _layers(name) if s in moves), (None, 0))
        if stack is not None:
            renames[stack][name] = _renumbered(name, stack, moves[stack][number])
    return {
        old: new
        for names in renames.values()
        if all(wanted.get(new) == held[old] for old, new in names.items())
        for old, new in names.items()
        if old != new
    }
