"""Recognises keys that are missing or extra because layers were added, removed or renumbered."""

import re
from collections.abc import Iterable, Iterator, Mapping
from typing import NamedTuple

from checkpoint_doctor.core.layout import Dims
from checkpoint_doctor.core.text import count_text

_RECURRENT_LAYER = re.compile(r"(?:weight|bias)_[ih][hr]_l([0-9]{1,4})(?:_reverse)?")


class DepthChange(NamedTuple):
    stack: str
    in_file: int
    in_model: int

    @property
    def text(self) -> str:
        where = f" in {self.stack}" if self.stack else ""
        return (
            f"The depth changed: the file has {count_text(self.in_file, 'layer')}{where}, and "
            f"the model {self.in_model}."
        )


def _layers(name: str) -> Iterator[tuple[str, int]]:
    parts = name.split(".")
    if recurrent := _RECURRENT_LAYER.fullmatch(parts[-1]):
        yield ".".join(parts[:-1]), int(recurrent[1])
    for position, part in enumerate(parts[:-1]):
        if part.isdecimal() and len(part) < 10:
            yield ".".join(parts[:position]), int(part)


def _stacks(names: Iterable[str]) -> dict[str, set[int]]:
    stacks: dict[str, set[int]] = {}
    for name in names:
        for stack, number in _layers(name):
            stacks.setdefault(stack, set()).add(number)
    return stacks


class _Unequal(NamedTuple):
    """A stack that has another number of layers in the file than in the model."""

    change: DepthChange
    # The number of the last layer in the file, and in the model.
    ends: tuple[int, int]


def _unequal_stacks(file_names: Iterable[str], model_names: Iterable[str]) -> dict[str, _Unequal]:
    ours, theirs = _stacks(file_names), _stacks(model_names)
    return {
        stack: _Unequal(
            DepthChange(stack, len(ours[stack]), len(theirs[stack])),
            (max(ours[stack]), max(theirs[stack])),
        )
        for stack in ours.keys() & theirs.keys()
        if len(ours[stack]) != len(theirs[stack])
    }


def depth_changes(
    names: Iterable[str], file_names: Iterable[str], model_names: Iterable[str]
) -> dict[str, DepthChange]:
    """Return, for each name that lies beyond the other side's last layer, the change."""
    unequal, changes = _unequal_stacks(file_names, model_names), {}
    for name in names:
        for stack, number in _layers(name):
            if stack in unequal and number > min(unequal[stack].ends):
                changes[name] = unequal[stack].change
                break
    return changes


def displaced_outputs(
    held: Mapping[str, Dims], wanted: Mapping[str, Dims | None]
) -> dict[str, DepthChange]:
    """Return the keys of each last layer that the other side has too, under a higher number."""
    unequal, displaced = _unequal_stacks(held, wanted), {}
    for name in held if unequal else ():
        for stack, number in _layers(name):
            if stack in unequal and number == min(unequal[stack].ends):
                own, other = (_renumbered(name, stack, end) for end in unequal[stack].ends)
                if own in held and held[own][:1] == (wanted.get(other) or ())[:1]:
                    displaced[name] = unequal[stack].change
    return displaced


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
