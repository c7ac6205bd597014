"""`load_state_dict`, judged by the rules against the live model."""

from collections.abc import Collection, Iterable
from dataclasses import replace
from typing import Any

from checkpoint_doctor.core.findings import Severity
from checkpoint_doctor.core.index import Checkpoint
from checkpoint_doctor.diagnosis.examine import Examiner
from checkpoint_doctor.matching.fit import Fit
from checkpoint_doctor.matching.unmatched import LittleInCommon
from checkpoint_doctor.probe.hooks.events import Located, Objections, Stack, StateDictLoad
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
from checkpoint_doctor.watching.unexplained import with_a_cause

_RULES = (*GROUPS["Fit to the model"], *GROUPS["Values"], RULES["expanded"])
_OF_NAMES = ("missing-key", "unexpected-key", "renamed-keys", "nested-weights")


def examiner_for(
    journal: Journal, event: Event[Located], model: WatchedModel | None = None
) -> Examiner:
    options = journal.config.options_for(event.path or journal.program)
    return Examiner(replace(options, model=None, key=None, only=()), model)


def load(journal: Journal, event: Event[StateDictLoad]) -> dict[str, Any] | None:
    journal.counts["load"] += 1
    data = event.data
    if data["model"] is None:
        journal.note(f"The load at {event.site} is into an FSDP model, which was not examined.")
        return None
    checkpoint = state_checkpoint(event)
    given = {t.name: t.view.shape for t in checkpoint.tensors if t.group == ""}
    index = model_index(event, data["model"], is_strict=data["is_strict"] or data["is_enforced"])
    model = WatchedModel(event.ask, index, given, data["objections"])
    examiner = examiner_for(journal, event, model)
    values = read_values(checkpoint, engine_for(jobs=1))
    subject = examiner.subject(checkpoint, values, None)
    items = list(items_of(event, subject, diagnose(subject, _RULES)))
    _record(journal, event, subject.fit, items)
    if subject.fit is not None:
        demanded = _demanded(data["objections"], data["is_strict"]) if event.failed else []
        note_misfit(journal, event, subject.fit, data["built"], demanded, data["place"])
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
    if not (data["may_mend"] and weights and weights.editable and not weights.rivals):
        return None
    mended, repair = plan_mending(subject, repairable)
    journal.if_mended(event, mended)
    return repair if mended else None


def _attempt(
    event: Event[StateDictLoad], fit: Fit, items: list[Item], given: Collection[str]
) -> LoadAttempt:
    trial = event.data["objections"]
    is_refused = not event.failed and set(given) <= set(trial["unexpected"])
    return LoadAttempt(
        event.path,
        event.site,
        matches_in(fit, event.data["slots"], is_nested=bool(fit.weights.path)),
        True,
        {item.rule: item.diagnosis.repair for item in items if item.diagnosis.repair},
        tuple(trial["unexpected"]) if is_refused else (),
    )


def _record(
    journal: Journal, event: Event[StateDictLoad], fit: Fit | None, items: list[Item]
) -> None:
    objections, items = event.data["objections"], without_repeats(items)
    if event.failed:
        if not event.data["is_strict"] and any(item.rule == "shape-mismatch" for item in items):
            # With strict=False, only the shapes can have raised the error.
            items = [item for item in items if item.rule not in ("missing-key", "unexpected-key")]
        journal.add(event, with_a_cause(event, items, "load_state_dict"))
    elif event.data["is_enforced"] and (objections["missing"] or objections["unexpected"]):
        journal.add(event, items, is_about_to_fail=True)
    elif fit is not None:
        # What the load left out is for the ledger to judge, since another may yet fill it.
        missed = set(objections["missing"])
        gaps = {c.rule for c in fit.claims for move in c.moves if missed & {*move.targets}}
        # An adapter's factors that the model took are not unmerged.
        gaps.update(() if objections["unexpected"] else ["unmerged-adapter"])
        journal.add(event, [item for item in items if item.rule not in {*_OF_NAMES, *gaps}])


def _demanded(objections: Objections, is_strict: bool) -> list[str]:
    names = [*objections["missing"], *objections["unexpected"]] if is_strict else []
    return [*objections["mismatched"], *names]


def note_misfit(
    journal: Journal,
    event: Event[Located],
    fit: Fit,
    built: dict[str, Stack],
    demanded: Iterable[str] = (),
    place: str | None = None,
) -> None:
    lines = {name: tuple(map(location, stack)) for name, stack in built.items()}
    misfit = misfit_of(fit, event.path, event.lines, place, frozenset(demanded), lines)
    journal.observed.misfits.append(misfit)


def without_repeats(items: list[Item]) -> list[Item]:
    """`LittleInCommon` describes both sides, so report it once."""
    repeats = [item for item in items if isinstance(item.diagnosis.facts, LittleInCommon)][1:]
    return [item for item in items if item not in repeats]
