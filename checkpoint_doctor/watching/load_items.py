"""Turns the rules' findings about a file into findings about the program that loads it."""

from collections.abc import Collection, Iterable, Iterator
from dataclasses import replace

from checkpoint_doctor.core.findings import Location, Safety, Severity, Side
from checkpoint_doctor.core.steps import safe
from checkpoint_doctor.matching.fit import Fit
from checkpoint_doctor.patching.cures import cures_for_model
from checkpoint_doctor.probe.hooks.events import FailedPretrained, ModelLoad, StateDictLoad
from checkpoint_doctor.rules.interface import Diagnosis, Subject
from checkpoint_doctor.watching.event import Event, is_installed, location
from checkpoint_doctor.watching.item import Item


def items_of(
    event: Event[StateDictLoad | FailedPretrained],
    subject: Subject,
    diagnoses: Iterable[tuple[str, Diagnosis]],
) -> Iterator[Item]:
    fit = subject.fit
    for rule, diagnosis in diagnoses:
        # `run --fix` neither guesses nor loses.
        is_safe = diagnosis.repair is not None and diagnosis.repair.safety is Safety.SAFE
        found = diagnosis if is_safe else diagnosis._replace(repair=None)
        item = Item(
            rule, found, tuple(cures_for_model(rule, found.locations, fit.model)) if fit else ()
        )
        if rule == "expanded" and found.side is Side.MODEL:
            expanded = (event.data["model"] or {})["expanded"]
            makers = (line for key in found.keys for line in expanded.get(key, ()))
            healed = found._replace(
                repair=safe("gave the model's expanded tensors memory of their own", ()),
                locations=(*found.locations, *map(location, makers)),
            )
            # The load never reached it, or replaced it.
            if not event.failed:
                continue
            item = replace(item, diagnosis=healed)
        elif rule == "nested-weights" and fit is not None and event.data["kind"] == "load":
            item = replace(item, diagnosis=_nested(found, fit.weights.path, fit.weights.editable))
        elif rule in ("shape-mismatch", "missing-key") and fit and fit.shares_any_tensor:
            item = item.at(*_layer_lines(event, fit, found.keys)[:1])
        yield item.at(event.site)


def _layer_lines(event: Event[ModelLoad], fit: Fit, keys: Collection[str]) -> list[Location]:
    """Return the user's lines that built the layers with these keys."""
    names = {pair.tensor.key: pair.wanted.name for pair in fit.pairs}
    stacks = (event.data["built"].get(names.get(key, key), ()) for key in keys)
    return [location(line) for stack in stacks for line in stack if not is_installed(line[0])]


def _nested(found: Diagnosis, path: str, is_a_dict: bool) -> Diagnosis:
    """A file may well nest its weights, but this program passed on the whole."""
    repair = safe(f"loaded the weights under {path}", ()) if is_a_dict else None
    return found._replace(severity=Severity.ERROR, side=Side.PAIR, repair=repair)
