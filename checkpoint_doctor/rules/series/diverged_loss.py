"""A stored loss that is NaN, or has exploded."""

import math
from collections.abc import Iterator

from checkpoint_doctor.core.findings import Severity, Side
from checkpoint_doctor.core.series import Series
from checkpoint_doctor.rules.interface import Diagnosis, Rule, checked_elsewhere

_EXPLOSION = 1000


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
        message = f"The stored loss is {first[1]:.3g}, and stays so high or worse. It had been "
        message += f"{largest:.3g} at most."
        hint = "Resume from before it, with a lower learning rate or clipped gradients."
        yield first[0], Diagnosis(Severity.WARNING, Side.FILE, (), message, hint)


RULE = Rule(
    "diverged-loss",
    checked_elsewhere,
    summary="The stored loss becomes NaN or explodes",
    series=check,
)
