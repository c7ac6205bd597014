"""An optimizer or a schedule that started again in the middle of a run."""

from collections.abc import Callable, Iterator

from checkpoint_doctor.core.findings import Severity, Side
from checkpoint_doctor.core.series import Point, Series
from checkpoint_doctor.rules.interface import Diagnosis, Rule, checked_elsewhere

# A loss scaler skips a few steps, which must not look like a new start.
_FEWEST_STEPS = 20


def check(series: Series) -> Iterator[tuple[int, Diagnosis]]:
    yield from _resets(series, lambda p: p.optimizer_steps, "optimizer", "its moments were lost")
    yield from _resets(series, lambda p: p.schedule_steps, "scheduler", "the schedule began anew")


def _resets(
    series: Series, counts_of: Callable[[Point], dict[str, int]], kind: str, result: str
) -> Iterator[tuple[int, Diagnosis]]:
    latest: dict[str, Point] = {}
    for at, point in enumerate(series):
        for place, count in counts_of(point).items():
            before, latest[place] = latest.get(place), point
            if before is not None and _started_again(
                before, counts_of(before)[place], point, count
            ):
                yield (
                    at,
                    Diagnosis(
                        Severity.WARNING,
                        Side.FILE,
                        (place,),
                        f"The {kind} had counted {counts_of(before)[place]:,} steps in "
                        f"{before.path}, and has counted {count:,} here. It was made afresh in "
                        f"between, so {result}.",
                        f"When resuming, call {kind}.load_state_dict too. If a new phase began on "
                        "purpose, add --ignore state-reset.",
                    ),
                )


def _started_again(before: Point, old_count: int, point: Point, count: int) -> bool:
    if before.step is None or point.step is None:
        return count < old_count
    passed = point.step - before.step
    # One that counted every step so far has lost all of those.
    return count < old_count or (old_count == before.step >= _FEWEST_STEPS and count <= passed)


RULE = Rule(
    "state-reset",
    checked_elsewhere,
    summary="An optimizer or a schedule started again during a run",
    series=check,
)
