"""Layers that change their shape, or are lost, during a run."""

from collections.abc import Iterator
from typing import NamedTuple

from checkpoint_doctor.core.facts import Facts, Reader, Words
from checkpoint_doctor.core.findings import Severity, Side
from checkpoint_doctor.core.keys import outline
from checkpoint_doctor.core.layout import Dims
from checkpoint_doctor.core.series import Point, Series
from checkpoint_doctor.core.text import dims_text, list_text
from checkpoint_doctor.rules.interface import Diagnosis, Rule, checked_elsewhere


class ShapeChange(NamedTuple):
    name: str
    old: Dims
    # None if the tensor has gone.
    new: Dims | None

    def __str__(self) -> str:
        if self.new is None:
            return f"{self.name} has gone"
        return f"{self.name} went from {dims_text(self.old)} to {dims_text(self.new)}"


class ChangedLayers(Facts):
    """Learnt tensors have other shapes than in the checkpoint `since`, or have gone."""

    rules = ("changed-layers",)
    since: str
    changes: tuple[ShapeChange, ...]

    def words(self, reader: Reader) -> Words:
        return Words(
            f"Since {self.since}, {list_text(map(str, self.changes), 3)}. One model cannot load "
            "both checkpoints.",
            "Check that both are of one run. If the change is meant, add --ignore changed-layers.",
        )


def check(series: Series) -> Iterator[tuple[int, Diagnosis]]:
    for at in range(1, len(series)):
        if changes := dict(_changes(series[at - 1], series[at])):
            facts = ChangedLayers(since=series[at - 1].path, changes=tuple(changes.values()))
            yield at, Diagnosis(Severity.WARNING, Side.FILE, tuple(changes), facts=facts)


def _changes(before: Point, point: Point) -> Iterator[tuple[str, ShapeChange]]:
    # A file of another name, such as final.pt, may hold less. Renamed layers get a note.
    holds_the_same = outline(before.path) == outline(point.path)
    may_lose = holds_the_same and not before.layers.keys().isdisjoint(point.layers)
    for name, old in before.layers.items():
        new = point.layers.get(name)
        if old.is_learnt and new is None and may_lose:
            yield old.key, ShapeChange(name, old.shape, None)
        elif old.is_learnt and new is not None and new.shape != old.shape:
            yield new.key, ShapeChange(name, old.shape, new.shape)


RULE = Rule(
    "changed-layers",
    checked_elsewhere,
    summary="A layer changes its shape, or is lost, during a run",
    series=check,
)
