"""Tries changes, the best founded first, and lets evidence choose among those that pass."""

from dataclasses import dataclass, field, replace
from itertools import groupby

from checkpoint_doctor.core.facts import Facts
from checkpoint_doctor.core.results.cure import OWN_DIFF
from checkpoint_doctor.curing import outputs
from checkpoint_doctor.curing.bench import Attempt, Bench, Job
from checkpoint_doctor.curing.judge import Verdict, gap, has_a_fault, left_out, progress
from checkpoint_doctor.curing.silent_faults import (
    better_figure,
    differing_settings,
    gain_of,
    second_run,
)
from checkpoint_doctor.suspects.interface import Basis, Proposal
from checkpoint_doctor.trials.changes import Alteration
from checkpoint_doctor.trials.watched_run import Runs

_MOST_ROUNDS = 5
_MOST_FOLLOWED = 3
_MOST_LEFT_OUT = 8
_LOSS_MARGIN = 0.9


@dataclass(slots=True)
class Searched:
    control: Attempt
    cure: Attempt | None = None
    rivals: list[Attempt] = field(default_factory=list)
    attempts: list[Attempt] = field(default_factory=list)
    # Faults that only trials could show.
    shown: list[Facts] = field(default_factory=list)
    untried: int = 0


def search(runs: Runs, job: Job) -> Searched:
    bench = Bench(runs, job)
    control, result = bench.control, Searched(bench.control, attempts=bench.attempts)
    if not control.outcome.was_tested:
        return result
    if job.own is not None:
        _judge_own_diff(bench, job.own, result)
        return result
    best: Attempt | None = control
    if has_a_fault(control.outcome):
        best, result.rivals = _chosen(bench, _passing(bench, control))
    if best is not None:
        best = _settled(bench, _smallest(bench, best), result)
    if best is control:
        result.shown += second_run(bench)
    elif best is not None:
        confirmed = bench.run(best, control, confirms=True)
        if confirmed.verdict is Verdict.PASSED:
            result.cure = confirmed
        else:
            bench.attempts.append(confirmed)
    result.rivals += [
        attempt for attempt in bench.attempts if attempt.verdict is Verdict.OTHER_FILE
    ]
    result.untried = bench.untried
    return result


def _judge_own_diff(bench: Bench, changes: tuple[Alteration, ...], result: Searched) -> None:
    control = bench.control
    reason = OWN_DIFF, Proposal(changes, Basis.MECHANICAL)
    setting = bench.setting_for([changes]) or control.setting
    planned = replace(control, rounds=(changes,), reasons=(reason,), setting=setting)
    bench.attempts.append(tried := bench.run(planned, control, confirms=True))
    if tried.verdict is not Verdict.PASSED:
        return
    if has_a_fault(control.outcome):
        result.cure = tried
    elif gain := gain_of(bench, control, [tried]):
        result.cure, result.shown = tried, [gain[1]]
    elif not outputs.are_equal(control.outcome, tried.outcome):
        result.rivals = [tried]


def _settled(bench: Bench, attempt: Attempt, result: Searched) -> Attempt:
    """A run without a fault may still have a setting that the weights were not trained with."""
    is_control = attempt is bench.control
    for improve in (better_figure, differing_settings)[: 1 if bench.job.figure else 2]:
        attempt, shown = improve(bench, attempt)
        result.shown += shown if is_control else []
    return attempt


def _passing(bench: Bench, parent: Attempt) -> list[Attempt]:
    """Return the attempts that pass on the strongest evidence. A figure has them all tried."""
    passing: list[Attempt] = []
    partial: list[Attempt] = []
    tiers = groupby(bench.proposals(parent), key=lambda entry: (entry[1].basis, entry[1].rank))
    for (basis, _), tier in tiers:
        if basis >= Basis.LITERAL and (found := _followed(bench, partial)):
            return passing + found
        further: list[Attempt] = []
        for attempt in bench.try_each(parent, list(tier)):
            if attempt.verdict is Verdict.FURTHER:
                (partial if 0 < gap(attempt.outcome) < gap(parent.outcome) else further).append(
                    attempt
                )
            elif attempt.verdict is Verdict.PASSED:
                passing.append(attempt)
            # The newest commit that fits is the one, and the other two can have no rival.
            if basis in (Basis.HISTORY, Basis.SWITCH, Basis.PORTABLE) and (passing or further):
                break
        passing = passing or _followed(bench, further)
        if passing and not bench.job.figure:
            return passing
    return passing or _followed(bench, partial)


def _followed(bench: Bench, further: list[Attempt]) -> list[Attempt]:
    """One fault often hides the next. All that got equally far are followed, as they are rivals."""
    ranks = [(progress(attempt.outcome)[:3], -attempt.basis) for attempt in further]
    best = [attempt for attempt, rank in zip(further, ranks, strict=True) if rank == max(ranks)]
    further.clear()
    if (
        best
        and gap(best[0].outcome)
        and len({repr(attempt.changes) for attempt in best}) > _MOST_FOLLOWED
    ):
        best = best[:_MOST_FOLLOWED]
    return [
        done
        for attempt in best
        if len(attempt.rounds) < _MOST_ROUNDS
        for done in _passing(bench, attempt)
    ]


def _chosen(bench: Bench, passing: list[Attempt]) -> tuple[Attempt | None, list[Attempt]]:
    """Return the cure; or else the rivals, one for each output that they give."""
    figure = bench.job.figure
    costs = [figure.cost_in(attempt.outcome) if figure else None for attempt in passing]
    if known := [cost for cost in costs if cost is not None]:
        passing = [
            attempt for attempt, cost in zip(passing, costs, strict=True) if cost == min(known)
        ]
    gaps = [sum(map(len, left_out(attempt.outcome))) for attempt in passing]
    passing = [attempt for attempt, count in zip(passing, gaps, strict=True) if count == min(gaps)]
    strongest = min((attempt.basis for attempt in passing), default=None)
    distinct: list[Attempt] = []
    for attempt in sorted(
        (candidate for candidate in passing if candidate.basis == strongest), key=_size
    ):
        if not any(outputs.are_equal(attempt.outcome, other.outcome) for other in distinct):
            distinct.append(attempt)
    distinct = _by_loss(distinct)
    # A rival may be among the changes that the budget had no time for.
    is_decided = len(distinct) == 1 and not (bench.untried and strongest is Basis.VARIANT)
    return (distinct[0], []) if is_decided else (None, distinct)


def _by_loss(rivals: list[Attempt]) -> list[Attempt]:
    """Keep only the rival whose first losses on the same input are clearly the lowest."""
    count = min((len(rival.outcome.observed.losses) for rival in rivals), default=0)
    if len(rivals) < 2 or not count:
        return rivals
    scored = [(sum(rival.outcome.observed.losses[:count]), rival) for rival in rivals]
    (least, best), *others = sorted(scored, key=lambda pair: pair[0])
    is_clear = all(
        0 < least < _LOSS_MARGIN * loss and outputs.have_the_same_input(best.outcome, rival.outcome)
        for loss, rival in others
    )
    return [replace(best, has_the_least_loss=True)] if is_clear else rivals


def _size(attempt: Attempt) -> tuple[int, ...]:
    setting = attempt.setting
    return len(setting.added) + len(setting.moved), len(setting.texts), len(attempt.changes)


def _smallest(bench: Bench, attempt: Attempt) -> Attempt:
    """Leave out each change without which the model computes the same."""
    for change in attempt.changes[:_MOST_LEFT_OUT] if attempt.outcome.observed.outputs else ():
        rounds = tuple(
            tuple(other for other in changes if other != change) for changes in attempt.rounds
        )
        setting = bench.setting_for(rounds) if any(rounds) and bench.seconds_left > 0 else None
        if setting is not None and not attempt.setting.added:
            without = bench.run(replace(attempt, rounds=rounds, setting=setting), bench.control)
            if without.verdict is Verdict.PASSED and outputs.are_equal(
                without.outcome, attempt.outcome
            ):
                attempt = without
    return attempt
