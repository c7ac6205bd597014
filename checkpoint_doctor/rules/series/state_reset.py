"""An optimizer or a schedule that started again in the middle of a run."""

from collections.abc import Callable, Iterator
from typing import Literal

from checkpoint_doctor.core.facts import Facts, Reader, Words
from checkpoint_doctor.core.findings import Severity, Side
from checkpoint_doctor.core.series import Point, Series
from checkpoint_doctor.rules.interface import Diagnosis, Rule, checked_elsewhere

# A loss scaler skips a few steps, which must not look like a new start.
_FEWEST_STEPS = 20
_Counter = Literal["optimizer", "scheduler"]


class StateReset(Facts):
    """The `counter` had counted `old_count` steps in the checkpoint `since`, and `count` here."""

    rules = ("state-reset",)
    told_apart_by = ("counter",)
    counter: _Counter
    since: str
    old_count: int
    count: int

    def words(self, reader: Reader) -> Words:
        return Words(
            f"The {self.counter} had counted {self.old_count:,} steps in {self.since}, and has "
            f"counted {self.count:,} here, so it did not go on from that state.",
            f"When resuming, call {self.counter}.load_state_dict too. If a new phase began on "
            "purpose, add --ignore state-reset.",
        )


def check(series: Series) -> Iterator[tuple[int, Diagnosis]]:
    yield from _resets(series, lambda p: p.optimizer_steps, "optimizer")
    yield from _resets(series, lambda p: p.schedule_steps, "scheduler")


def _resets(
    series: Series, counts_of: Callable[[Point], dict[str, int]], counter: _Counter
) -> Iterator[tuple[int, Diagnosis]]:
    latest: dict[str, Point] = {}
    for at, point in enumerate(series):
        for place, count in counts_of(point).items():
            before, latest[place] = latest.get(place), point
            if before is None:
                continue
            old = counts_of(before)[place]
            if _started_again(before, old, point, count):
                facts = StateReset(counter=counter, since=before.path, old_count=old, count=count)
                yield at, Diagnosis(Severity.WARNING, Side.FILE, (place,), facts=facts)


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
