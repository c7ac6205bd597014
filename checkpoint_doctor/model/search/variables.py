"""The single numbers and choices within the arguments, each of which can be moved by itself."""

from collections.abc import Iterator
from dataclasses import dataclass
from enum import Enum, auto
from typing import Any

from checkpoint_doctor.model.search.builds import Builds
from checkpoint_doctor.model.search.knobs import ArgumentKnob, Path, Values

_LONGEST_LIST = 64


class VariablePart(Enum):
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
    part: VariablePart = VariablePart.VALUE
    # For a length: the other lists, and the counts, that must stay equal to it.
    partners: tuple[Path, ...] = ()

    def read(self, builds: Builds, values: Values) -> Any:
        value = builds.value(values, self.path)
        for step in self.inner:
            value = value[step]
        if self.part is VariablePart.VALUE:
            return value
        return len(value) if self.part is VariablePart.LENGTH else value[0]

    def written(self, builds: Builds, values: Values, new: Any) -> Values:
        changed = {
            path: self._replaced(builds.value(values, path), self.inner, new)
            for path in (self.path, *self.partners)
        }
        return values | changed

    def _replaced(self, value: Any, inner: tuple[Any, ...], new: Any) -> Any:
        if inner:
            value = value.copy()
            value[inner[0]] = self._replaced(value[inner[0]], inner[1:], new)
            return value
        if self.part is VariablePart.VALUE or not isinstance(value, list):
            return new
        if self.part is VariablePart.EVERY_ITEM:
            return [new] * len(value)
        length = min(new, _LONGEST_LIST)
        # It grows or shrinks before its last item, which is often the size of the output.
        head = value[:-1] or value or [8]
        return [*head, *head[-1:] * length][: length - 1] + (value[-1:] or head) if length else []


def variables_of(builds: Builds, values: Values, *, with_given: bool) -> list[Variable]:
    knobs = [k for k in builds.knobs.values() if k.is_varied and (with_given or not k.given)]
    variables = [
        variable for k in knobs for variable in _within(k.path, (), builds.value(values, k.path))
    ]
    return [*variables, *_joint_lengths(builds, values, knobs)]


def _within(path: Path, inner: tuple[Any, ...], value: Any) -> Iterator[Variable]:
    if isinstance(value, dict):
        for name, item in value.items():
            yield from _within(path, (*inner, name), item)
    elif not isinstance(value, list):
        yield Variable(path, inner)
    elif len(value) <= _LONGEST_LIST:
        yield Variable(path, inner, VariablePart.LENGTH)
        if len(value) > 1 and all(type(item) is int and item == value[0] for item in value):
            yield Variable(path, inner, VariablePart.EVERY_ITEM)
        for position, item in enumerate(value):
            yield from _within(path, (*inner, position), item)


def _joint_lengths(builds: Builds, values: Values, knobs: list[ArgumentKnob]) -> Iterator[Variable]:
    current = {knob.path: builds.value(values, knob.path) for knob in knobs}
    lists: dict[int, list[Path]] = {}
    for path, value in current.items():
        if isinstance(value, list) and value:
            lists.setdefault(len(value), []).append(path)
    for length, (first, *others) in lists.items():
        if others:
            yield Variable(first, (), VariablePart.LENGTH, tuple(others))
        for path, value in current.items():
            if type(value) is int and value == length:
                yield Variable(first, (), VariablePart.LENGTH, (*others, path))
