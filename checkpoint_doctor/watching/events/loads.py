"""`load_state_dict`, judged by the rules against the live model."""

from collections.abc import Collection, Iterable, Iterator
from dataclasses import replace
from typing import Any

from checkpoint_doctor.core.findings import Location, Safety, Severity, Side
from checkpoint_doctor.core.index import Checkpoint
from checkpoint_doctor.core.steps import safe
from checkpoint_doctor.core.text import list_text, percent_text, shorten
from checkpoint_doctor.core.ways import Cost
from checkpoint_doctor.diagnosis.examine import Examiner
from checkpoint_doctor.diagnosis.other_arguments import is_misfit
from checkpoint_doctor.matching.fit import Fit
from checkpoint_doctor.patching.cures import cures_for_model
from checkpoint_doctor.rules.diagnose import diagnose
from checkpoint_doctor.rules.interface import Diagnosis, Subject
from checkpoint_doctor.rules.program import reinitialized_weights
from checkpoint_doctor.rules.registry import GROUPS, RULES
from checkpoint_doctor.tracebacks.answer import Fault
from checkpoint_doctor.tracebacks.known.registry import known_answer
from checkpoint_doctor.values.devices import engine_for
from checkpoint_doctor.values.reading import read_values
from checkpoint_doctor.watching.event import Event, is_installed, location, site_of
from checkpoint_doctor.watching.in_code import for_a_program
from checkpoint_doctor.watching.journal import Item, Journal
from checkpoint_doctor.watching.live import WatchedModel, model_index, state_checkpoint
from checkpoint_doctor.watching.mend import plan_mending
from checkpoint_doctor.watching.partial_loads import as_partial, is_head, without_filled

_SIDES = {Fault.LOADING: Side.MODEL, Fault.ENVIRONMENT: Side.PAIR, Fault.PAIRING: Side.PAIR}
_RULES = (*GROUPS["Fit to the model"], *GROUPS["Values"], RULES["expanded"])


def examiner_for(journal: Journal, event: Event, model: WatchedModel | None = None) -> Examiner:
    options = journal.setup.options_for(event.path or journal.program)
    return Examiner(replace(options, model=None, key=None, only=()), model)


def by_its_wording(event: Event) -> Item | None:
    """Return what `explain` would say of an error, if its text decides the cause."""
    answer = known_answer(event["text"])
    if answer is None or answer.fault not in _SIDES:
        return None
    found = Diagnosis(Severity.ERROR, _SIDES[answer.fault], (), answer.cause, answer.cure)
    return Item("load-failure", found).at(event.site)


def unexplained(event: Event, loader: str) -> Item:
    if known := by_its_wording(event):
        return known
    text = shorten(" ".join(event["text"].split()), 400)
    message = f"{loader} failed, and no rule explains why: {text}"
    return Item("load-failure", Diagnosis(Severity.ERROR, Side.PAIR, (), message, "")).at(
        event.site
    )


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


def items_of(
    event: Event, subject: Subject, diagnoses: Iterable[tuple[str, Diagnosis]]
) -> Iterator[Item]:
    fit = subject.fit
    for rule, diagnosis in diagnoses:
        is_own_load = fit is not None and not fit.model.pretrained
        as_for_a_file = for_a_program(rule, diagnosis, fit) if fit and is_own_load else diagnosis
        # `run --fix` neither guesses nor loses.
        is_safe = as_for_a_file.repair is not None and as_for_a_file.repair.safety is Safety.SAFE
        found = as_for_a_file if is_safe else as_for_a_file._replace(repair=None)
        item = Item(
            rule, found, tuple(cures_for_model(rule, found.locations, fit.model)) if fit else ()
        )
        if rule == "expanded" and found.side is Side.MODEL:
            makers = (
                line for key in found.keys for line in event["model"]["expanded"].get(key, ())
            )
            healed = found._replace(
                repair=safe("gave the model's expanded tensors memory of their own", ()),
                locations=(*found.locations, *map(location, makers)),
            )
            # The load never reached it, or replaced it.
            if not event.failed:
                continue
            item = replace(item, diagnosis=healed)
        elif rule == "nested-weights" and fit is not None and event["kind"] == "load":
            item = replace(item, diagnosis=_nested(found, fit.weights.path, fit.weights.editable))
        elif rule == "unexpected-key" and fit and not fit.model.tensors and event["built"]["unset"]:
            unset = list_text(f"`{name}`" for name in event["built"]["unset"])
            hint = (
                f"Its constructor got None for {unset}. Pass what it was given in training: "
                "load_from_checkpoint takes it as a keyword, and restores only hyper-parameters."
            )
            item = replace(item, diagnosis=found._replace(hint=hint))
        elif rule in ("shape-mismatch", "missing-key") and fit and fit.shares_any_tensor:
            item = item.at(*_layer_lines(event, fit, found.keys)[:1])
        yield item.at(event.site)


def _layer_lines(event: Event, fit: Fit, keys: Collection[str]) -> list[Location]:
    """Return the user's lines that built the layers with these keys."""
    names = {pair.tensor.key: pair.wanted.name for pair in fit.pairs}
    lines = (event["built"]["layers"].get(names.get(key, key)) for key in keys)
    return [location(line) for line in lines if line and not is_installed(line[0])]


def _nested(found: Diagnosis, path: str, is_a_dict: bool) -> Diagnosis:
    """A file may well nest its weights, but this program passed on the whole."""
    found = found._replace(severity=Severity.ERROR, side=Side.PAIR)
    if not is_a_dict:
        return found
    subscripts = "".join(f'["{name}"]' for name in path.split("/"))
    return found._replace(
        hint=f"Pass the part that holds the weights: `load_state_dict(checkpoint{subscripts})`",
        repair=safe(f"loaded the weights under {path}", ()),
    )


def record(
    journal: Journal, event: Event, subject: Subject, items: list[Item], loader: str
) -> None:
    fit, gaps = subject.fit, event["gaps"]
    if fit is not None and any(is_misfit(item.rule, item.diagnosis) for item in items):
        journal.fits[event["token"]] = event, fit
    if fit is not None and event.path and "place" in event.facts and _is_mendable(fit, items):
        journal.repairable.setdefault(event.path, {})[event["place"]] = fit.model
    items = _without_repeats(event, items)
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
    return bool(mendable) and mendable <= told and "nested-weights" not in told


def _without_repeats(event: Event, items: list[Item]) -> list[Item]:
    """Leave out what says the same again, and what is beside the point of a failure."""
    rules = {item.rule for item in items}
    if event.failed and not event.facts.get("strict", True) and "shape-mismatch" in rules:
        return [item for item in items if item.rule not in ("missing-key", "unexpected-key")]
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
