"""The one place that says whether a trial has passed. A run that ends well does not suffice."""

import os
from enum import StrEnum
from pathlib import Path

from checkpoint_doctor.core.findings import Severity
from checkpoint_doctor.matching.depth import layer_counts
from checkpoint_doctor.matching.names import unwrapped
from checkpoint_doctor.project.nearby import shown
from checkpoint_doctor.trials.changes import AddFile, Alteration, MoveAside, SetArgument, SetText
from checkpoint_doctor.trials.outcome import Outcome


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
        (failure.kind, failure.lines[:1] and failure.lines[0].path)
        for failure in outcome.observed.failures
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
    if not outcome.was_tested:
        return Verdict.NOT_TESTED
    # The first fault may have come before any load, which only a later round then reached.
    earlier = control, parent
    files = set().union(*(_files_of(run, changes) for run in earlier))
    # A loader that fails is known by its folder, and one that succeeds by the files that it reads.
    read = {place for path in outcome.observed.reads for place in (path, os.path.dirname(path))}
    keeps_the_files = files <= read
    if not outcome.ran_through or _alarms_that_count(outcome, control):
        if keeps_the_files and _is_further(outcome, parent):
            return Verdict.FURTHER
        is_same = signature(outcome) == signature(parent)
        return Verdict.SAME_FAULT if is_same else Verdict.ANOTHER_FAULT
    if not all(_has_its_weights(outcome, run) for run in earlier):
        return Verdict.NOT_LOADED
    # Given a value that it does not know, a program may say so and exit with 0.
    has_new_values = any(isinstance(change, SetArgument | SetText) for change in changes)
    is_idle = has_new_values and not (outcome.observed.accounts or outcome.observed.calls)
    if is_idle or not all(_does_the_same_job(outcome, run) for run in earlier):
        return Verdict.OTHER_JOB
    return Verdict.PASSED if keeps_the_files else Verdict.OTHER_FILE


def _does_the_same_job(outcome: Outcome, control: Outcome) -> bool:
    seen, before = outcome.observed, control.observed
    lines = (at for failure in before.failures for at in failure.lines)
    ran_a_model = before.calls or any(Path(at.path).match("torch/nn/modules/*") for at in lines)
    # A script may make an optimizer and then only evaluate, but it does not do nothing.
    meant_to_work = before.trains and not control.ran_through
    did_work = seen.steps or (seen.calls and not before.steps)
    if before.steps or meant_to_work:
        return bool(did_work)
    return bool(seen.calls or not ran_a_model or (before.misfits and not before.calls))


def _files_of(control: Outcome, changes: list[Alteration]) -> set[str]:
    """Return the checkpoints that a cure must go on using."""
    repaired = {change.source: change.path for change in changes if isinstance(change, AddFile)}
    moved = {path for change in changes if isinstance(change, MoveAside) for path in change.paths}
    # A data set is read with torch.load too.
    weights = {shown(account["path"] or "") for account in control.observed.accounts}
    weights |= {file.path for file in control.files if file.findings}
    return {repaired.get(path, path) for path in (weights & control.observed.reads.keys()) - moved}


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
    places = [{(f.rule, f.locations[:1]) for f in run.alarms} for run in (outcome, parent)]
    rules = [{rule for rule, _ in found} for found in places]
    is_mended = bool(rules[1] - rules[0]) or (bool(parent.source_cures) and places[0] != places[1])
    return is_mended and bool(outcome.alarms) and ours[3:] >= theirs[3:]


def left_out(outcome: Outcome) -> tuple[set[str], set[str]]:
    """Return the names of the weights that are as initialised, and of the tensors left over."""
    accounts = outcome.observed.accounts
    weights = (weight for account in accounts for weight in account["weights"].values())
    keys = (key for account in accounts for keys in account["unplaced"].values() for key in keys)
    fresh = {weight["name"] for weight in weights if weight["origin"] == "initial"}
    return fresh, {key.rpartition("/")[2] for key in keys}


def _has_its_weights(outcome: Outcome, control: Outcome) -> bool:
    before = control.observed
    weights = [w for account in outcome.observed.accounts for w in account["weights"].values()]
    was_faulty = any(file.path in before.reads and file.findings for file in control.files)
    was_faulty |= any(finding.rule == "absent-checkpoint" for finding in control.alarms)
    if (before.accounts or before.misfits or was_faulty) and not any(
        weight["origin"] == "file" for weight in weights
    ):
        return False
    fresh, left = left_out(outcome)
    # What a loader has insisted on may not now be left out, as by strict=False.
    demanded = {unwrapped(name) for misfit in before.misfits for name in misfit.demanded}
    if not demanded.isdisjoint(map(unwrapped, fresh | left)):
        return False
    # A shallower model takes a part of a stack of layers, and is not the one that was trained.
    stacks = layer_counts(weight["key"].rpartition("/")[2] for weight in weights if weight["key"])
    return not control.misfits or stacks.keys().isdisjoint(layer_counts(left))
