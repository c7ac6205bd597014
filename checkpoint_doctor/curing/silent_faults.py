"""Faults that no single run shows: it takes another run, with one thing changed."""

from collections.abc import Iterable
from dataclasses import replace

from checkpoint_doctor.core.facts import Facts
from checkpoint_doctor.curing import outputs
from checkpoint_doctor.curing.bench import Attempt, Bench
from checkpoint_doctor.curing.judge import Verdict
from checkpoint_doctor.rules.program.setting_differs import BetterFigure, DiffersFromRecord
from checkpoint_doctor.rules.running.unsaved_state import ChangesWithSeed
from checkpoint_doctor.trials.changes import described

# A figure must gain this share, which rounding and another order of summation do not give.
_LEAST_GAIN = 0.01


def _only_predicts(attempt: Attempt) -> bool:
    seen = attempt.outcome.observed
    return bool(seen.outputs) and seen.outputs[0]["predicts"] and not seen.steps


def _is_repeatable(bench: Bench, attempt: Attempt) -> bool:
    again = bench.runs.run(bench.order(attempt.setting, attempt.outcome))
    return outputs.are_equal(again, attempt.outcome)


def differing_settings(bench: Bench, base: Attempt) -> tuple[Attempt, list[Facts]]:
    """Take each recorded setting that changes what the model computes for the same input."""
    shown: list[Facts] = []
    for reason in bench.proposals(base, doubts=True) if _only_predicts(base) else ():
        for attempt in bench.try_each(base, [reason]):
            change = outputs.change_in_predictions(base.outcome, attempt.outcome)
            if (
                attempt.verdict is Verdict.PASSED
                and change
                and (shown or _is_repeatable(bench, base))
            ):
                text = described(reason[1].changes[0])
                shown.append(
                    DiffersFromRecord(change=text, source=reason[1].source, relative_change=change)
                )
                base = attempt
    return base, shown


def better_figure(bench: Bench, base: Attempt) -> tuple[Attempt, list[Facts]]:
    """Take the change that improves the person's figure most, with the same weights and input."""
    if bench.job.figure is None or bench.job.figure.cost_in(base.outcome) is None:
        return base, []
    found = [*bench.proposals(base, doubts=True), *bench.proposals(base)]
    fair = (
        attempt
        for attempt in bench.try_each(base, found)
        if outputs.have_the_same_input(base.outcome, attempt.outcome)
    )
    gain = gain_of(bench, base, fair)
    return (gain[0], [gain[1]]) if gain else (base, [])


def gain_of(
    bench: Bench, base: Attempt, attempts: Iterable[Attempt]
) -> tuple[Attempt, BetterFigure] | None:
    """Return the attempt that passed with the best figure, if that is better than the base's."""
    figure = bench.job.figure
    if figure is None or (before := figure.cost_in(base.outcome)) is None:
        return None
    best, least = base, before - _LEAST_GAIN * abs(before)
    for attempt in (attempt for attempt in attempts if attempt.verdict is Verdict.PASSED):
        cost = figure.cost_in(attempt.outcome)
        # A change to how the figure is computed improves nothing.
        is_the_same_model = base.outcome.observed.outputs and outputs.are_equal(
            base.outcome, attempt.outcome
        )
        if not is_the_same_model and cost is not None and cost < least:
            best, least = attempt, cost
    if best is base or not _is_repeatable(bench, base):
        return None
    sign = 1 if figure.is_lower_better else -1
    text = ", ".join(map(described, best.rounds[-1]))
    return best, BetterFigure(change=text, before=sign * before, after=sign * least)


def second_run(bench: Bench) -> list[Facts]:
    """A loaded model that only predicts gives the same, whatever the seeds, unless it samples."""
    control = bench.control
    if not _only_predicts(control) or bench.seconds_left <= 0:
        return []
    bench.runs.say("Running it again, with other seeds")
    order = bench.order(control.setting, control.outcome)
    reseeded = bench.runs.run(replace(order, seed=1))
    change = outputs.change_in_predictions(control.outcome, reseeded, sampled=False)
    varied = "the seed"
    if not change and control.outcome.status == 0:
        rehashed = bench.runs.run(replace(order, hash_seed="2", may_fork=False))
        is_sampled = any(call["samples"] for call in control.outcome.observed.outputs)
        change = None if is_sampled else outputs.change_in_totals(control.outcome, rehashed)
        varied = "PYTHONHASHSEED"
    if not change or not _is_repeatable(bench, control):
        return []
    return [ChangesWithSeed(varied=varied, relative_change=change)]
