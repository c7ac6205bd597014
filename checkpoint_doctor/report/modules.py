"""Sums up the changes of a `diff` by module, for the terminal and for the page."""

from collections import Counter
from math import hypot
from typing import NamedTuple

from checkpoint_doctor.core.keys import fold, module_of
from checkpoint_doctor.core.results.diff import Change, DiffReport, ValueChange


class ChangedModule(NamedTuple):
    name: str
    # Such as "2 of 3 differ".
    tally: str
    # Of all its tensors whose values changed; None if there are none.
    values: ValueChange | None


def by_module(report: DiffReport) -> tuple[list[ChangedModule], list[str]]:
    """Return the modules that changed, and the folded names of the others."""
    unchanged = Counter(map(module_of, report.unchanged))
    changed: dict[str, list[Change]] = {}
    for change in report.changes:
        changed.setdefault(module_of(change.key), []).append(change)
    modules = [
        ChangedModule(
            name, f"{len(changes)} of {len(changes) + unchanged[name]} differ", _together(changes)
        )
        for name, changes in changed.items()
    ]
    return modules, [label for label, _ in fold([n for n in unchanged if n not in changed])]


def _together(changes: list[Change]) -> ValueChange | None:
    values = [change.values for change in changes if change.values and change.values.changed]
    if not values:
        return None
    return ValueChange(
        changed=sum(value.changed for value in values),
        total=sum(value.total for value in values),
        largest_absolute=max(value.largest_absolute for value in values),
        largest_relative=max(value.largest_relative for value in values),
        norm_before=hypot(*(value.norm_before for value in values)),
        norm_after=hypot(*(value.norm_after for value in values)),
        distance=hypot(*(value.distance for value in values)),
    )
