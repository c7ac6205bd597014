"""Runs trials within a budget, and keeps a list of them."""

import math
import re
import time
from collections.abc import Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass, replace
from itertools import islice
from typing import NamedTuple

from checkpoint_doctor.config.settings import Config
from checkpoint_doctor.core.errors import DoctorError
from checkpoint_doctor.curing.judge import Verdict, signature, verdict_on
from checkpoint_doctor.diagnosis.screening import Screen, globals_in
from checkpoint_doctor.suspects.interface import Basis, Evidence, Proposal
from checkpoint_doctor.suspects.registry import SUSPECTS
from checkpoint_doctor.trials.changes import Alteration, ChangeError, Setting, setting_of
from checkpoint_doctor.trials.outcome import Limits, Outcome
from checkpoint_doctor.trials.watched_run import Order, Runs

_LEAST_BUDGET_SECONDS, _FIRST_RUNS_IN_A_BUDGET = 60, 10
_LONGEST_FIRST_RUN_SECONDS = 1800
# How long a run goes on once its model works: the first, a trial, and the one that confirms.
_FIRST_SECONDS, _TRIAL_SECONDS, _CONFIRMING_SECONDS = 15.0, 2.0, 6.0
_LEAST_PROGRESS = 3
_MOST_PROPOSALS = 48


class Figure(NamedTuple):
    pattern: re.Pattern[str]
    is_lower_better: bool

    def printed_by(self, outcome: Outcome) -> float | None:
        """Return the last figure that a run printed."""
        with suppress(ValueError, IndexError, TypeError):
            number = float(list(self.pattern.finditer(outcome.output))[-1][1].rstrip(",;%"))
            return None if math.isnan(number) else number
        return None

    def cost_in(self, outcome: Outcome) -> float | None:
        """Return that figure, signed so that less is better."""
        number = self.printed_by(outcome)
        return number if number is None or self.is_lower_better else -number


@dataclass(frozen=True, slots=True, kw_only=True)
class Job:
    command: list[str]
    config: Config
    staging: str
    budget_seconds: float | None = None
    figure: Figure | None = None
    # The person's own diff, to judge in place of a search.
    own: tuple[Alteration, ...] | None = None


@dataclass(frozen=True, slots=True, kw_only=True)
class Attempt:
    """One run of the command, with the changes of each round of the search."""

    rounds: tuple[tuple[Alteration, ...], ...] = ()
    # For each round: its suspect, and what that proposed.
    reasons: tuple[tuple[str, Proposal], ...] = ()
    setting: Setting
    outcome: Outcome
    verdict: Verdict
    # Whether that is what chose it among rivals.
    has_the_least_loss: bool = False

    @property
    def changes(self) -> list[Alteration]:
        return [change for changes in self.rounds for change in changes]

    @property
    def basis(self) -> Basis:
        return max((proposal.basis for _, proposal in self.reasons), default=Basis.MECHANICAL)


class Bench:
    def __init__(self, runs: Runs, job: Job) -> None:
        self.runs, self.job = runs, job
        self.attempts: list[Attempt] = []
        self.untried = 0
        self._seen: set[object] = set()
        self._forks: bool | None = None
        runs.warm_up(job.command)
        runs.say("Running the command as it is")
        setting = Setting(job.command)
        self._first = Order(setting=setting, config=job.config, limits=self._first_limits())
        outcome = runs.run(self._first)
        self.control = Attempt(setting=setting, outcome=outcome, verdict=Verdict.SAME_FAULT)
        with runs.laid_out(setting):
            self._screen = _screen_for(Evidence(job.command, outcome, job.staging))
        self._seen.add(setting.key())
        usual = max(_LEAST_BUDGET_SECONDS, _FIRST_RUNS_IN_A_BUDGET * outcome.seconds)
        self.budget_seconds = usual if job.budget_seconds is None else job.budget_seconds
        self._deadline = time.monotonic() + self.budget_seconds

    def _first_limits(self) -> Limits:
        # A larger budget lets a fault show that comes late.
        patience = max(_FIRST_SECONDS, (self.job.budget_seconds or 0) / 4)
        after = None if self.job.figure else patience
        return Limits(
            seconds=max(_LONGEST_FIRST_RUN_SECONDS, 2 * patience), seconds_after_progress=after
        )

    @property
    def seconds_left(self) -> float:
        return self._deadline - time.monotonic()

    def proposals(self, parent: Attempt, *, doubts: bool = False) -> list[tuple[str, Proposal]]:
        """Ask every suspect. The strongest evidence comes first."""
        found = []
        with self.runs.laid_out(parent.setting, lasting=True):
            has_figure = self.job.figure is not None
            evidence = Evidence(
                parent.setting.command, parent.outcome, self.job.staging, has_figure
            )
            for suspect in SUSPECTS:
                ask = suspect.doubt if doubts else suspect.propose
                # A project's files may hold anything. A suspect that fails is one lead fewer.
                with suppress(DoctorError, OSError, RecursionError):
                    for proposal in islice(ask(evidence) if ask else (), _MOST_PROPOSALS):
                        found.append((suspect.name, proposal))
        if parent.basis >= Basis.SIZE and not has_figure:
            # Sizes that were bent until the shapes pair up are no evidence for that pairing.
            found = [entry for entry in found if entry[1].basis is not Basis.SAME_SHAPES]
        return sorted(found, key=lambda entry: (entry[1].basis, entry[1].rank))

    def try_each(self, parent: Attempt, found: Iterable[tuple[str, Proposal]]) -> Iterator[Attempt]:
        for reason in found:
            if self.seconds_left <= 0:
                self.untried += 1
                continue
            rounds = (*parent.rounds, reason[1].changes)
            if (setting := self.setting_for(rounds)) and setting.key() not in self._seen:
                self._seen.add(setting.key())
                planned = replace(
                    parent, rounds=rounds, reasons=(*parent.reasons, reason), setting=setting
                )
                self.attempts.append(attempt := self.run(planned, parent))
                yield attempt

    def setting_for(self, rounds: Iterable[Iterable[Alteration]]) -> Setting | None:
        with suppress(ChangeError):
            return setting_of(self.job.command, rounds)
        return None

    def run(self, planned: Attempt, parent: Attempt, *, confirms: bool = False) -> Attempt:
        self.runs.say("Confirming the cure" if confirms else f"Trial {len(self.attempts) + 1}")
        outcome = self.runs.run(self.order(planned.setting, parent.outcome, confirms=confirms))
        verdict = verdict_on(outcome, planned.changes, self.control.outcome, parent.outcome)
        return replace(planned, outcome=outcome, verdict=verdict)

    def order(self, setting: Setting, parent: Outcome, *, confirms: bool = False) -> Order:
        seen, first = parent.observed, self.control.outcome.seconds
        # It must run well past the place where its parent failed.
        fault_at = 0 if parent.ran_through else seen.steps or seen.calls
        after = _CONFIRMING_SECONDS if confirms else _TRIAL_SECONDS
        seconds = max(self.budget_seconds / 2, 3 * first)
        limits = Limits(
            seconds=2 * seconds
            if confirms
            else min(seconds, max(self.seconds_left, 0) + 2 * first),
            least_progress=fault_at + _LEAST_PROGRESS,
            seconds_after_progress=None if self.job.figure else after,
        )
        may_fork = not confirms and self._may_fork()
        return replace(
            self._first, setting=setting, limits=limits, may_fork=may_fork, screen=self._screen
        )

    def _may_fork(self) -> bool:
        """A fork serves only if the unchanged command does in it what it does in a new process."""
        if self._forks is None:
            started = time.monotonic()
            self._forks = self.runs.prepare_forks(list(self.control.outcome.observed.libraries))
            self._deadline += time.monotonic() - started
            if self._forks:
                again = self.runs.run(self.order(self.control.setting, self.control.outcome))
                self._forks = signature(again) == signature(self.control.outcome)
        return self._forks


def _screen_for(evidence: Evidence) -> Screen:
    trusted = evidence.outcome.observed.unpickled
    names = {name for path in trusted for name in globals_in(path) or ()}
    layers = re.compile(r"^class (\w+)\([^)]*Module", re.M)
    defined = {
        name for source in evidence.sources_with("Module") for name in layers.findall(source.text)
    }
    return Screen(frozenset(trusted), frozenset(names | defined))
