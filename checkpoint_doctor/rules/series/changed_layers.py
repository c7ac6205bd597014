"""A model that is another one from some checkpoint on."""

from collections.abc import Iterator

from checkpoint_doctor.core.findings import Severity, Side
from checkpoint_doctor.core.keys import outline
from checkpoint_doctor.core.series import Point, Series
from checkpoint_doctor.core.text import dims_text, list_text
from checkpoint_doctor.rules.interface import Diagnosis, Rule, checked_elsewhere


def check(series: Series) -> Iterator[tuple[int, Diagnosis]]:
    for at in range(1, len(series)):
        if changes := dict(_changes(series[at - 1], series[at])):
            message = (
                f"Since {series[at - 1].path}, {list_text(changes.values(), 3)}. One model cannot "
                "load both checkpoints."
            )
            hint = (
                "Look for another run's files in this folder, or a save of one rank's share. If "
                "the model was resized on purpose, add --ignore changed-layers."
            )
            yield at, Diagnosis(Severity.WARNING, Side.FILE, tuple(changes), message, hint)


def _changes(before: Point, point: Point) -> Iterator[tuple[str, str]]:
    # A file of another name, such as final.pt, may hold less. Renamed layers get a note.
    holds_the_same = outline(before.path) == outline(point.path)
    may_lose = holds_the_same and not before.layers.keys().isdisjoint(point.layers)
    for name, old in before.layers.items():
        new = point.layers.get(name)
        if old.is_learnt and new is None and may_lose:
            yield old.key, f"{name} has gone"
        elif old.is_learnt and new is not None and new.shape != old.shape:
            yield new.key, f"{name} went from {dims_text(old.shape)} to {dims_text(new.shape)}"


RULE = Rule(
    "changed-layers",
    checked_elsewhere,
    summary="A layer changes its shape, or is lost, during a run",
    series=check,
)
