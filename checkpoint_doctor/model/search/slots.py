"""The single numbers and choices within the arguments, each of which can be moved by itself."""

from collections.abc import Iterator
from dataclasses import dataclass
from enum import Enum, auto
from typing import Any

from checkpoint_doctor.model.search.bench import Builds
from checkpoint_doctor.model.search.knobs import ArgumentKnob, Path, Values

_LONGEST_LIST = 64


class SlotPart(Enum):
    VALUE = auto()
    # All the items of a list, which are equal.
    EVERY_ITEM = auto()
    LENGTH = auto()


@dataclass(frozen=True, slots=True)
class Variable:
    """One thing to vary: a value, all the items of a list together, or a list's length."""

    path: Path
    # The indices and keys that lead to it within the argument.
    inner: tuple[Any, ...] = ()
    part: SlotPart = SlotPart.VALUE
    # For a length: the other lists, and the counts, that must stay equal to it.
    partners: tuple[Path, ...] = ()

    def read(self, bench: Builds, values: Values) -> Any:
        value = bench.value(values, self.path)
        for step in self.inner:
            value = value[step]
        if self.part is SlotPart.VALUE:
            return value
        return len(value) if self.part is SlotPart.LENGTH else value[0]

    def written(self, bench: Builds, values: Values, new: Any) -> Values:
        changed = {
            path: self._replaced(bench.value(values, path), self.inner, new)
            for path in (self.path, *self.partners)
        }
        return values | changed

    def _replaced(self, value: Any, inner: tuple[Any, ...], new: Any) -> Any:
        if inner:
            value = value.copy()
            value[inner[0]] = self._replaced(value[inner[0]], inner[1:], new)
            return value
        if self.part is SlotPart.VALUE or not isinstance(value, list):
            return new
        if self.part is SlotPart.EVERY_ITEM:
            return [new] * len(value)
        length = min(new, _LONGEST_LIST)
        # It grows or shrinks before its last item, which is often the size of the output.
        head = value[:-1] or value or [8]
        return [*head, *head[-1:] * length][: length - 1] + (value[-1:] or head) if length else []


def slots_of(bench: Builds, values: Values, *, with_given: bool) -> list[Variable]:
    knobs = [k for k in bench.knobs.values() if k.is_varied and (with_given or not k.given)]
    slots = [slot for k in knobs for slot in _within(k.path, (), bench.value(values, k.path))]
    return [*slots, *_joint_lengths(bench, values, knobs)]


def _within(path: Path, inner: tuple[Any, ...], value: Any) -> Iterator[Variable]:
    if isinstance(value, dict):
        for name, item in value.items():
            yield from _within(path, (*inner, name), item)
    elif not isinstance(value, list):
        yield Variable(path, inner)
    elif len(value) <= _LONGEST_LIST:
        yield Variable(path, inner, SlotPart.LENGTH)
        if len(value) > 1 and all(type(item) is int and item == value[0] for item in value):
            yield Variable(path, inner, SlotPart.EVERY_ITEM)
        for position, item in enumerate(value):
            yield from _within(path, (*inner, position), item)


def _joint_lengths(bench: Builds, values: Values, knobs: list[ArgumentKnob]) -> Iterator[Variable]:
    current = {knob.path: bench.value(values, knob.path) for knob in knobs}
    lists: dict[int, list[Path]] = {}
    for path, value in current.items():
        if isinstance(value, list) and value:
            lists.setdefault(len(value), []).append(path)
    for length, (first, *others) in lists.items():
        if others:
            yield Variable(first, (), SlotPart.LENGTH, tuple(others))
        for path, value in current.items():
            if type(value) is int and value == length:
                yield Variable(first, (), SlotPart.LENGTH, (*others, path))
