"""The one place that says whether a trial has passed. A run that ends well does not suffice."""

import re
from enum import StrEnum

from checkpoint_doctor.core.findings import Severity
from checkpoint_doctor.matching.names import part_of
from checkpoint_doctor.trials.changes import AddFile, Alteration, MoveAside
from checkpoint_doctor.trials.outcome import Ending, Outcome
from checkpoint_doctor.watching.observed import Weight


class Verdict(StrEnum):
    PASSED = "passed"
    OTHER_FILE = "passed with another file"
    FURTHER = "got further"
    SAME_FAULT = "same fault"
    ANOTHER_FAULT = "another fault"
    NOT_LOADED = "ran without some of the weights"
    OTHER_JOB = "did another job"
    NOT_TESTED = "could not test"


def signature(outcome: Outcome) -> object:
    """Return what two runs with the same fault have in common. An edit moves the lines."""
    failures = {
        (own.kind, own.lines[:1] and own.lines[0].path) for own in outcome.observed.failures
    }
    return outcome.ran_through, failures, {finding.rule for finding in outcome.alarms}


def has_a_fault(outcome: Outcome) -> bool:
    return bool(outcome.alarms) or not outcome.ran_through


def gap(outcome: Outcome) -> int:
    return sum(misfit.gap for misfit in outcome.misfits)


def progress(outcome: Outcome) -> tuple[int, ...]:
    seen = outcome.observed
    loaded = sum(account["path"] is not None for account in seen.accounts)
    return len(seen.opened_checkpoints), -gap(outcome), loaded, seen.steps, seen.calls


def verdict_on(
    outcome: Outcome, changes: list[Alteration], control: Outcome, parent: Outcome
) -> Verdict:
    """`parent` is the run that the last of the changes were worked out on."""
    if outcome.ending not in (Ending.EXITED, Ending.SHOWED_ENOUGH):
        return Verdict.NOT_TESTED
    keeps_the_files = _files_of(control, changes) <= outcome.observed.reads.keys()
    if not outcome.ran_through or _alarms_that_count(outcome, control):
        if keeps_the_files and _is_further(outcome, parent):
            return Verdict.FURTHER
        is_same = signature(outcome) == signature(parent)
        return Verdict.SAME_FAULT if is_same else Verdict.ANOTHER_FAULT
    if not _has_its_weights(outcome, control):
        return Verdict.NOT_LOADED
    seen, before = outcome.observed, control.observed
    runs_the_model = seen.calls or not before.calls
    # A program may make an optimizer that it does not use.
    trains = seen.steps or not (
        before.steps or (before.trains and not control.ran_through and not seen.calls)
    )
    if not (runs_the_model and trains) or (
        before.sources and not seen.libraries.keys() >= {"torch"} & before.libraries.keys()
    ):
        return Verdict.OTHER_JOB
    return Verdict.PASSED if keeps_the_files else Verdict.OTHER_FILE


def _files_of(control: Outcome, changes: list[Alteration]) -> set[str]:
    """Return the checkpoints that a cure must go on using."""
    repaired = {own.source: own.path for own in changes if isinstance(own, AddFile)}
    moved = {path for own in changes if isinstance(own, MoveAside) for path in own.paths}
    alarmed = {file.path for file in control.files if file.findings}
    weighed = {account["path"] for account in control.observed.accounts} | alarmed
    own = (path for path in control.observed.reads if path and path not in moved)
    return {
        repaired.get(path, path) for path in own if any(w and w.endswith(path) for w in weighed)
    }


def _alarms_that_count(outcome: Outcome, control: Outcome) -> bool:
    """A warning that stood beside a worse fault is another matter, and may stay."""
    is_worse = not control.ran_through or any(f.severity is Severity.ERROR for f in control.alarms)
    minor = {f.rule for f in control.alarms if f.severity is Severity.WARNING and is_worse}
    return any(f.severity is Severity.ERROR or f.rule not in minor for f in outcome.alarms)


def _is_further(outcome: Outcome, parent: Outcome) -> bool:
    ours, theirs = progress(outcome), progress(parent)
    # A load that failed has no gap to show if it never came to the weights.
    if len(outcome.misfits) > len(parent.misfits) and not parent.misfits:
        return (
            ours[0] >= theirs[0]
            and ours[2:] >= theirs[2:]
            and signature(outcome) != signature(parent)
        )
    if parent.misfits and not outcome.misfits and ours[2] <= theirs[2] and not outcome.ran_through:
        # It has failed before the load, and not after it.
        return False
    if ours[:3] != theirs[:3]:
        return ours[:3] > theirs[:3]
    places = [{(f.rule, f.locations[:1]) for f in own.alarms} for own in (outcome, parent)]
    rules = [{rule for rule, _ in own} for own in places]
    is_mended = bool(rules[1] - rules[0]) or (bool(parent.source_cures) and places[0] != places[1])
    return is_mended and bool(outcome.alarms) and ours[3:] >= theirs[3:]


def _has_its_weights(outcome: Outcome, control: Outcome) -> bool:
    accounts = outcome.observed.accounts
    weights = [weight for account in accounts for weight in account["weights"].values()]
    had_weights = (
        control.observed.accounts
        or control.observed.misfits
        or any(file.path in control.observed.reads and file.findings for file in control.files)
    )
    if had_weights and not any(weight["origin"] == "file" for weight in weights):
        return False
    fresh = {weight["name"] for weight in weights if weight["origin"] == "initial"}
    left = {
        key.rpartition("/")[2] for a in accounts for keys in a["unplaced"].values() for key in keys
    }
    # What a loader has insisted on may not now be left out, as by strict=False.
    demanded = {name for misfit in control.observed.misfits for name in misfit.demanded}
    if any(name in demanded or name.partition(".")[2] in demanded for name in (*fresh, *left)):
        return False
    if not control.misfits:
        return True
    # A smaller model takes a part of each stack of layers, and is not the one that was trained.
    taken = {part_of(weight["key"].rpartition("/")[2]) for weight in weights if weight["key"]}
    spare = {name for misfit in control.misfits for name in misfit.unexpected}
    return not any(
        part_of(name) in taken and (name not in spare or not _is_apart(name, weights))
        for name in left
    )


def _is_apart(name: str, weights: list[Weight]) -> bool:
    """Tell whether a key is of a layer that has no numbered sibling in the model, as a pooler."""
    pattern = re.sub(r"\d+", "", name)
    return not any(
        re.sub(r"\d+", "", weight["key"] or "").endswith(pattern) for weight in weights
    ) and not any(part.isdecimal() for part in name.split("."))
