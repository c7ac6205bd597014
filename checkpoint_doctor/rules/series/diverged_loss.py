"""A stored loss that is NaN, or has exploded."""

import math
from collections.abc import Iterator

from checkpoint_doctor.core.facts import Facts, Reader, Words
from checkpoint_doctor.core.findings import Severity, Side
from checkpoint_doctor.core.series import Series
from checkpoint_doctor.rules.interface import Diagnosis, Rule, checked_elsewhere

_EXPLOSION = 1000


class DivergedLoss(Facts):
    """The stored loss is `loss` here (null if not finite), and does not recover."""

    rules = ("diverged-loss",)
    loss: float
    largest_before: float

    def words(self, reader: Reader) -> Words:
        return Words(
            f"The stored loss is {self.loss:.3g}, and does not recover. It had been "
            f"{self.largest_before:.3g} at most.",
            "Resume from before it.",
        )


def check(series: Series) -> Iterator[tuple[int, Diagnosis]]:
    losses = [(at, point.loss) for at, point in enumerate(series) if point.loss is not None]
    # Until a loss has been computed, programs store 0, infinity or NaN in its place.
    largest, first = 0.0, None
    for at, loss in losses:
        if largest and (not math.isfinite(loss) or loss > _EXPLOSION * largest):
            first = first or (at, loss)
        elif math.isfinite(loss):
            # One bad batch, from which the run recovered, spoils nothing.
            largest, first = max(largest, abs(loss)), None
    if first is not None:
        facts = DivergedLoss(loss=first[1], largest_before=largest)
        yield first[0], Diagnosis(Severity.WARNING, Side.FILE, (), facts=facts)


RULE = Rule(
    "diverged-loss",
    checked_elsewhere,
    summary="The stored loss becomes NaN or explodes",
    series=check,
)
