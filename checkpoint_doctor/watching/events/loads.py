"""`load_state_dict`, judged by the rules against the live model."""

from collections.abc import Collection
from dataclasses import replace
from typing import Any

from checkpoint_doctor.core.findings import Severity
from checkpoint_doctor.core.index import Checkpoint
from checkpoint_doctor.diagnosis.examine import Examiner
from checkpoint_doctor.matching.fit import Fit
from checkpoint_doctor.matching.unmatched import LittleInCommon
from checkpoint_doctor.rules.diagnose import diagnose
from checkpoint_doctor.rules.interface import Subject
from checkpoint_doctor.rules.registry import GROUPS, RULES
from checkpoint_doctor.values.devices import engine_for
from checkpoint_doctor.values.reading import read_values
from checkpoint_doctor.watching.event import Event, location
from checkpoint_doctor.watching.item import Item
from checkpoint_doctor.watching.journal import Journal
from checkpoint_doctor.watching.ledger import LoadAttempt, matches_in
from checkpoint_doctor.watching.live import WatchedModel, model_index, state_checkpoint
from checkpoint_doctor.watching.load_items import items_of
from checkpoint_doctor.watching.mend import plan_mending
from checkpoint_doctor.watching.observed import misfit_of
from checkpoint_doctor.watching.unexplained import unexplained

_RULES = (*GROUPS["Fit to the model"], *GROUPS["Values"], RULES["expanded"])
_OF_NAMES = ("missing-key", "unexpected-key", "renamed-keys", "nested-weights")


def examiner_for(journal: Journal, event: Event, model: WatchedModel | None = None) -> Examiner:
    options = journal.setup.options_for(event.path or journal.program)
    return Examiner(replace(options, model=None, key=None, only=()), model)


def load(journal: Journal, event: Event) -> dict[str, Any] | None:
    journal.counts["load"] += 1
    if event["model"] is None:
        journal.note(f"The load at {event.site} is into an FSDP model, which was not examined.")
        return None
    checkpoint = state_checkpoint(event)
    given = {t.name: t.view.shape for t in checkpoint.tensors if t.group == ""}
    examiner = examiner_for(
        journal, event, WatchedModel(event, model_index(event, event["model"]), given)
    )
    values = read_values(checkpoint, engine_for(jobs=1))
    subject = examiner.subject(checkpoint, values, None)
    items = list(items_of(event, subject, diagnose(subject, _RULES)))
    record(journal, event, subject, items, "load_state_dict")
    if subject.fit is not None:
        journal.ledger.attempts.append(_attempt(event, subject.fit, items, given))

    def repairable(planned: Checkpoint) -> tuple[Subject, list[Item]]:
        now = subject if planned is checkpoint else examiner.subject(planned, values, None)
        found = items if now is subject else items_of(event, now, diagnose(now, _RULES))
        return now, [
            i
            for i in found
            if i.diagnosis.severity is not Severity.INFO and journal.may_mend(event, i)
        ]

    weights = subject.fit.weights if subject.fit else None
    if not (event["may_mend"] and weights and weights.editable and not weights.rivals):
        return None
    mended, repair = plan_mending(subject, repairable)
    journal.if_mended(event, mended)
    return repair if mended else None


def _attempt(event: Event, fit: Fit, items: list[Item], given: Collection[str]) -> LoadAttempt:
    trial = event["trial"]
    is_refused = not event.failed and set(given) <= set(trial["unexpected"])
    return LoadAttempt(
        event.path,
        event.site,
        matches_in(fit, event["slots"], is_nested=bool(fit.weights.path)),
        True,
        {item.rule: item.diagnosis.repair for item in items if item.diagnosis.repair},
        tuple(trial["unexpected"]) if is_refused else (),
    )


def record(
    journal: Journal, event: Event, subject: Subject, items: list[Item], loader: str
) -> None:
    fit = subject.fit
    if fit is not None:
        note_misfit(journal, event, fit)
    items = _without_repeats(event, items)
    if event.failed:
        is_explained = any(item.diagnosis.severity is Severity.ERROR for item in items)
        journal.add(event, items if is_explained else [unexplained(event, loader), *items])
    elif event["enforced"] and (event["trial"]["missing"] or event["trial"]["unexpected"]):
        # load_model is about to raise an error, which the program may catch.
        journal.add(replace(event, facts={**event.facts, "text": ""}), items)
    elif fit is not None:
        # What the load left out is for the ledger to judge, since another may yet fill it.
        missed = set(event["trial"]["missing"])
        gaps = {c.rule for c in fit.claims for move in c.moves if missed & {*move.targets}}
        # An adapter's factors that the model took are not unmerged.
        gaps.update(() if event["trial"]["unexpected"] else ["unmerged-adapter"])
        journal.add(event, [item for item in items if item.rule not in {*_OF_NAMES, *gaps}])


def note_misfit(journal: Journal, event: Event, fit: Fit) -> None:
    trial = event.facts.get("trial") or {}
    is_strict = event.facts.get("strict", False)
    objections = ("mismatched", "missing", "unexpected") if is_strict else ("mismatched",)
    demanded = (name for kind in objections if event.failed for name in trial.get(kind, ()))
    built = {
        name: tuple(map(location, lines)) for name, lines in event.facts.get("built", {}).items()
    }
    journal.observed.misfits.append(
        misfit_of(
            fit, event.path, event.lines, event.facts.get("place"), frozenset(demanded), built
        )
    )


def _without_repeats(event: Event, items: list[Item]) -> list[Item]:
    """Leave out what says the same again, and what is beside the point of a failure."""
    rules = {item.rule for item in items}
    if event.failed and not event.facts.get("strict", True) and "shape-mismatch" in rules:
        return [item for item in items if item.rule not in ("missing-key", "unexpected-key")]
    # One of these tells of both sides.
    repeats = [item for item in items if isinstance(item.diagnosis.facts, LittleInCommon)][1:]
    return [item for item in items if item not in repeats]
