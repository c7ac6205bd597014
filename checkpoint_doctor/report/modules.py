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
        ChangedModule(name, f"{len(own)} of {len(own) + unchanged[name]} differ", _together(own))
        for name, own in changed.items()
    ]
    return modules, [label for label, _ in fold([n for n in unchanged if n not in changed])]


def _together(changes: list[Change]) -> ValueChange | None:
    values = [change.values for change in changes if change.values and change.values.changed]
    if not values:
        return None
    return ValueChange(
        changed=sum(own.changed for own in values),
        total=sum(own.total for own in values),
        largest_absolute=max(own.largest_absolute for own in values),
        largest_relative=max(own.largest_relative for own in values),
        norm_before=hypot(*(own.norm_before for own in values)),
        norm_after=hypot(*(own.norm_after for own in values)),
        distance=hypot(*(own.distance for own in values)),
    )
