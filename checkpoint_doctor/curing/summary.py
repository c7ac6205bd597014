"""Turns a search into its report."""

import re
from dataclasses import replace

from checkpoint_doctor.config.settings import Config
from checkpoint_doctor.core.errors import DoctorError
from checkpoint_doctor.core.facts import Facts, Reader
from checkpoint_doctor.core.findings import Location, Severity, Side
from checkpoint_doctor.core.results.cure import Cure, CureReport, TrialInfo
from checkpoint_doctor.core.results.files import FileReport
from checkpoint_doctor.core.text import count_text, list_text
from checkpoint_doctor.curing.bench import Attempt, Figure
from checkpoint_doctor.curing.judge import Verdict
from checkpoint_doctor.curing.search import Searched
from checkpoint_doctor.project.nearby import shown
from checkpoint_doctor.rules.diagnose import as_finding
from checkpoint_doctor.rules.interface import Diagnosis
from checkpoint_doctor.rules.program.program_failed import ProgramFailed
from checkpoint_doctor.suspects.interface import Basis
from checkpoint_doctor.trials.changes import described
from checkpoint_doctor.trials.outcome import Ending, Outcome
from checkpoint_doctor.watching.event import is_installed

_BARE_SIZE = "This size fits, and nothing else passed. A setting that no shape shows may differ."
_EVIDENCE = {
    Basis.RECORD: "It is what {source} has recorded for these weights.",
    Basis.PROJECT: "It is what the project itself has, in {source}.",
    Basis.SWITCH: "It is the program's own switch.",
    Basis.PORTABLE: "",
    Basis.MECHANICAL: "It removes the fault that was seen, and changes no weight.",
    Basis.OLD_DEFAULT: "It is the old default, and the file is old. Its version is not known.",
    Basis.VARIANT: "Nothing else that the project offers passed.",
    Basis.HISTORY: "It is the newest commit that passed.",
    Basis.OTHER_FILE: "The program picks its file itself, and then picks one that fits.",
    Basis.SAME_SHAPES: "The names are paired by their shapes and order, and nothing else passed.",
    Basis.SIZE: _BARE_SIZE,
    Basis.LITERAL: _BARE_SIZE,
    Basis.GUESS: "It gives the best figure.",
}
_OFFLINE = re.compile(
    r"Network is unreachable|failure in name resolution|Name or service not known|couldn't connect"
    r"|HF_HUB_OFFLINE|outgoing traffic has been disabled|local cache"
)


def _refuse_what_was_not_tested(control: Outcome, network: bool) -> None:
    cause = None
    if not control.was_tested:
        cause = f"it {control.ending} before it showed anything. Give it a smaller job"
    elif not control.ran_through and not control.alarms:
        if not network and _OFFLINE.search(control.output):
            cause = "it asks for the network. Allow that with --network"
        elif "Read-only file system" in control.output:
            cause = f"it writes where the sandbox cannot follow ({control.last_error})"
    if cause is not None:
        raise DoctorError(f"The command could not be tested: {cause}.")


def _reached(outcome: Outcome) -> str:
    seen = outcome.observed
    distance = "It ran to the end"
    if outcome.ending is Ending.SHOWED_ENOUGH:
        made = (seen.steps, "optimizer step") if seen.steps else (seen.calls, "call")
        distance = f"It was stopped after {count_text(*made)}"
    # A program may build and load the same model for each input.
    accounts = {(account["name"], account["path"]): account for account in seen.accounts}.values()
    weights = [weight for account in accounts for weight in account["weights"].values()]
    loaded = sum(weight["origin"] != "initial" for weight in weights)
    paths = [w["path"] for w in weights] + [account["path"] for account in seen.accounts]
    if not (files := list_text(dict.fromkeys(shown(path) for path in paths if path))):
        return f"{distance}."
    share = "all" if loaded == len(weights) else f"{loaded:,} of"
    return f"{distance}, with {share} {count_text(len(weights), 'weight')} from {files}."


def _cure(attempt: Attempt, has_figure: bool) -> Cure:
    reasons = (
        _EVIDENCE[proposal.basis].format(source=proposal.source) for _, proposal in attempt.reasons
    )
    evidence = " ".join(dict.fromkeys(filter(None, reasons))) or _EVIDENCE[Basis.MECHANICAL]
    if has_figure:
        evidence = _EVIDENCE[Basis.GUESS]
    elif attempt.has_the_least_loss:
        evidence = "Of the changes that passed, it has the lowest loss by a tenth or more."
    return Cure(
        command=tuple(attempt.setting.command),
        changes=tuple(map(described, attempt.changes)),
        reached=_reached(attempt.outcome),
        evidence=evidence,
        suspects=tuple(dict.fromkeys(name for name, _ in attempt.reasons)),
        changes_files=bool(attempt.setting.texts or attempt.setting.added or attempt.setting.moved),
    )


def _with_findings(searched: Searched, config: Config) -> tuple[FileReport, ...]:
    control = searched.control.outcome
    *files, program = control.files
    shown_by_trials: list[tuple[Facts, tuple[Location, ...]]] = [(f, ()) for f in searched.shown]
    if not control.ran_through and not any(f.severity is Severity.ERROR for f in control.alarms):
        lines = (at for failure in control.observed.failures[:1] for at in failure.lines)
        at = [line for line in lines if not is_installed(line.path)][:1]
        facts = ProgramFailed(status=control.status or 0, error=control.last_error)
        shown_by_trials.append((facts, tuple(at)))
    selection = config.options_for(program.path).selection
    added = (
        as_finding(
            f.rules[0],
            Diagnosis(Severity.ERROR, Side.PAIR, (), locations=at, facts=f),
            Reader.PROGRAM,
        )
        for f, at in shown_by_trials
    )
    return (
        *files,
        replace(program, findings=(*filter(None, map(selection.narrow, added)), *program.findings)),
    )


def _objection(attempt: Attempt) -> str | None:
    """Return what a trial failed with: its error, or else its first warning."""
    if not attempt.outcome.ran_through:
        return attempt.outcome.last_error
    alarms = () if attempt.verdict is Verdict.PASSED else attempt.outcome.alarms
    return next((f"{finding.rule}: {finding.message}" for finding in alarms), None)


def report_of(
    searched: Searched, config: Config, *, network: bool, figure: Figure | None
) -> CureReport:
    control = searched.control.outcome
    _refuse_what_was_not_tested(control, network)
    trials = (
        TrialInfo(
            changes=tuple(map(described, attempt.changes)),
            suspect=attempt.reasons[-1][0],
            outcome=attempt.verdict.value,
            error=_objection(attempt),
            figure=figure.printed_by(attempt.outcome) if figure else None,
            seconds=round(attempt.outcome.seconds, 2),
        )
        for attempt in searched.attempts
    )
    return CureReport(
        command="cure",
        files=_with_findings(searched, config),
        fail_on=config.fail_on,
        program_status=control.status,
        reached=_reached(control) if control.ran_through else None,
        figure=figure.printed_by(control) if figure else None,
        cures=(_cure(searched.cure, figure is not None),) if searched.cure else (),
        rivals=tuple(
            replace(_cure(rival, False), evidence=rival.verdict.value) for rival in searched.rivals
        ),
        trials=tuple(trials),
        untried=searched.untried,
    )
