"""`load_state_dict`, judged by the rules against the live model."""

from collections.abc import Iterator
from dataclasses import replace
from typing import Any

from checkpoint_doctor.core.findings import Severity
from checkpoint_doctor.core.index import Checkpoint
from checkpoint_doctor.core.text import percent_text
from checkpoint_doctor.core.ways import Cost
from checkpoint_doctor.diagnosis.examine import Examiner
from checkpoint_doctor.diagnosis.other_arguments import is_misfit
from checkpoint_doctor.matching.fit import Fit
from checkpoint_doctor.rules.diagnose import diagnose
from checkpoint_doctor.rules.fit.common import little_in_common
from checkpoint_doctor.rules.interface import Subject
from checkpoint_doctor.rules.program import reinitialized_weights
from checkpoint_doctor.rules.registry import GROUPS, RULES
from checkpoint_doctor.values.devices import engine_for
from checkpoint_doctor.values.reading import read_values
from checkpoint_doctor.watching.event import Event, site_of
from checkpoint_doctor.watching.journal import Item, Journal
from checkpoint_doctor.watching.live import WatchedModel, model_index, state_checkpoint
from checkpoint_doctor.watching.load_items import items_of
from checkpoint_doctor.watching.mend import plan_mending
from checkpoint_doctor.watching.partial_loads import as_partial, is_head, without_filled
from checkpoint_doctor.watching.unexplained import unexplained

_RULES = (*GROUPS["Fit to the model"], *GROUPS["Values"], RULES["expanded"])


def examiner_for(journal: Journal, event: Event, model: WatchedModel | None = None) -> Examiner:
    options = journal.setup.options_for(event.path or journal.program)
    return Examiner(replace(options, model=None, key=None, only=()), model)


def load(journal: Journal, event: Event) -> dict[str, Any] | None:
    journal.counts["load"] += event["may_mend"]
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
    journal.if_mended(event["token"], mended)
    return repair if mended else None


def record(
    journal: Journal, event: Event, subject: Subject, items: list[Item], loader: str
) -> None:
    fit, gaps = subject.fit, event["gaps"]
    if fit is not None and any(is_misfit(item.rule, item.diagnosis) for item in items):
        journal.fits[event["token"]] = event, fit
    if fit is not None and event.path and "place" in event.facts and _is_mendable(fit, items):
        journal.repairable.setdefault(event.path, {})[event["place"]] = fit.model
    items = _without_repeats(event, fit, items)
    if event.failed or fit is None:
        items = list(without_filled(items, gaps.keys())) if event.failed else items
        is_explained = any(item.diagnosis.severity is Severity.ERROR for item in items)
        journal.add(
            event,
            items if is_explained or not event.failed else [unexplained(event, loader), *items],
        )
        return
    if event.facts.get("enforced") and (any(gaps.values()) or event["trial"]["unexpected"]):
        # load_model is about to raise an error, which the program may catch.
        journal.add(replace(event, facts={**event.facts, "text": ""}), items)
        return

    def settled() -> Iterator[Item]:
        lacking = {name for name, token in gaps.items() if token and token not in journal.filled}
        return as_partial(
            items, fit, gaps.keys(), lacking, trains=bool(journal.counts["optimizer"])
        )

    journal.add(event, settled)


def _is_mendable(fit: Fit, items: list[Item]) -> bool:
    """`fix` makes all its repairs, so the program must need each of them."""
    told = {item.rule for item in items if item.diagnosis.severity is Severity.ERROR}
    mendable = {claim.rule for claim in fit.claims if claim.action and claim.cost < Cost.LOSS}
    is_whole = not (fit.missing or (fit.unexpected and fit.model.loader.strict)) and all(
        claim.action or claim.severity is Severity.INFO for claim in fit.claims
    )
    return is_whole and bool(mendable) and mendable <= told and "nested-weights" not in told


def _without_repeats(event: Event, fit: Fit | None, items: list[Item]) -> list[Item]:
    """Leave out what says the same again, and what is beside the point of a failure."""
    rules = {item.rule for item in items}
    if event.failed and not event.facts.get("strict", True) and "shape-mismatch" in rules:
        return [item for item in items if item.rule not in ("missing-key", "unexpected-key")]
    if words := fit and little_in_common(fit):
        return [item for item in items if item.diagnosis.hint == words[1]][:1] or items
    hints = {item.diagnosis.hint for item in items if item.rule == "missing-key"}
    return [i for i in items if i.rule != "unexpected-key" or i.diagnosis.hint not in hints]


def filled(journal: Journal, event: Event) -> None:
    journal.filled.update(event["tokens"])


def initialised(journal: Journal, event: Event) -> None:
    """All that one load loses is one finding, at the line that overwrote the first of it."""
    is_first = event["load"] not in journal.initialised
    slots = journal.initialised.setdefault(event["load"], {})
    slots[event["name"]] = event["slot"]
    journal.filled.discard(event["slot"])
    sizes, loaded_at = event["sizes"], site_of(event["load_stack"])

    def settled() -> Iterator[Item]:
        if names := tuple(name for name, slot in slots.items() if slot not in journal.filled):
            kept = percent_text(
                1 - sum(sizes[name] for name in names) / max(sum(sizes.values()), 1)
            )
            found = reinitialized_weights.diagnosis(names, kept, loaded_at, is_head(names, sizes))
            yield Item(reinitialized_weights.RULE.name, found).at(event.site, loaded_at)

    if is_first:
        journal.add(event, settled)
