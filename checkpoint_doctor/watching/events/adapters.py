"""An adapter's load that failed, or left some of the adapter out."""

import os
from collections.abc import Iterator
from dataclasses import replace
from typing import Any

from checkpoint_doctor.bundles.adapters.advice import SAVED_EMPTY, other_convention
from checkpoint_doctor.bundles.adapters.config import FILE
from checkpoint_doctor.bundles.opening import open_checkpoint
from checkpoint_doctor.core.errors import DoctorError
from checkpoint_doctor.core.findings import Severity, Side
from checkpoint_doctor.core.index import Checkpoint
from checkpoint_doctor.core.model import ModelIndex
from checkpoint_doctor.files.locate import locate_existing
from checkpoint_doctor.matching.adapter_kinds import misnamed_lora, other_kind
from checkpoint_doctor.rules.diagnose import diagnose
from checkpoint_doctor.rules.interface import Diagnoses, Diagnosis
from checkpoint_doctor.rules.models.adapter_outcome import AdapterOutcome, explain
from checkpoint_doctor.rules.registry import GROUPS
from checkpoint_doctor.watching.event import Event
from checkpoint_doctor.watching.events.folders import causes_in
from checkpoint_doctor.watching.events.loads import examiner_for
from checkpoint_doctor.watching.item import Item
from checkpoint_doctor.watching.journal import Journal
from checkpoint_doctor.watching.live import model_index
from checkpoint_doctor.watching.unexplained import unexplained


def adapter(journal: Journal, event: Event) -> None:
    journal.counts["load"] += 1
    outcomes = [_outcome(event, step) for step in event["steps"] if step["model"]]
    model = event["model"] and model_index(event, event["model"])
    keys, in_the_file = event["keys"], Diagnoses()
    if event.path and keys is None:
        keys, in_the_file = _examine(journal, event, outcomes[0].model if outcomes else model)
    found = _causes(event, outcomes, keys, in_the_file)
    items = [Item(rule, diagnosis._replace(repair=None)) for rule, diagnosis in found]
    if event.failed and not any(item.diagnosis.severity is Severity.ERROR for item in items):
        items = causes_in(journal, event) if event.path else []
        items = items or [unexplained(event, event["loader"])]
    journal.add(event, [item.at(event.site) for item in items])


def _outcome(event: Event, step: dict[str, Any]) -> AdapterOutcome:
    model, facts = model_index(event, step["model"]), {**step}
    # The model may hold other adapters too, with ranks of their own.
    own = {
        name: tensor
        for name, tensor in model.tensors.items()
        if ".lora_" not in name or facts["name"] in name.split(".")
    }
    return AdapterOutcome(**{**facts, "model": replace(model, tensors=own)})


def _examine(
    journal: Journal, event: Event, model: ModelIndex | None
) -> tuple[list[str] | None, Diagnoses]:
    """Return the file's keys, if it can be read, and what the rules about adapters find."""
    try:
        with locate_existing(event["path"]) as place:
            checkpoint: Checkpoint = open_checkpoint(place)
            subject = examiner_for(journal, event).subject(checkpoint, None, None)
            # diffusers needs no config.
            needs_config = not event["loader"].startswith("load_lora")
            has_config = os.path.exists(os.path.join(event["path"], FILE))
            rules = GROUPS["Adapters"] if needs_config or has_config else ()
            found = diagnose(replace(subject, base=model), rules)
    except DoctorError:
        return None, []
    journal.formats[event.path or ""] = checkpoint.format
    is_read = not any(defect.remedy for defect in checkpoint.defects)
    return [tensor.name for tensor in checkpoint.tensors] if is_read else None, found


def _causes(
    event: Event, outcomes: list[AdapterOutcome], keys: list[str] | None, in_the_file: Diagnoses
) -> Diagnoses:
    """Return the first cause only, since what comes after it here would follow from it."""
    if keys == []:
        message = "The adapter holds no tensors, so the model answers as its base does."
        return [("empty-adapter", Diagnosis(Severity.ERROR, Side.FILE, (), message, SAVED_EMPTY))]
    if event["loader"].startswith("load_lora"):
        other = other_kind(keys or [])
        if kind := other or misnamed_lora(keys or []):
            side = Side.PAIR if other else Side.FILE
            return [("adapter-kind", Diagnosis(Severity.ERROR, side, (), facts=kind))]
    live = [found for outcome in outcomes for found in explain(outcome)]
    if any(outcome.is_wrapped_twice for outcome in outcomes):
        return live
    errors = [found for found in in_the_file if found[1].severity is Severity.ERROR]
    errors = [found for found in errors if found[1].side is Side.FILE] or errors
    return errors or live or list(_nothing_loaded(event, keys or []))


def _nothing_loaded(event: Event, keys: list[str]) -> Iterator[tuple[str, Diagnosis]]:
    if event["steps"] or event.failed:
        return
    example = f", such as {keys[0]}," if keys else ""
    message = (
        f"{event['loader']} loaded nothing: none of the adapter's keys{example} begins with the "
        "name of a component that it looks for."
    )
    hint = (
        "A pipeline's load_lora_weights takes keys that begin with `unet.`, `transformer.` or "
        "`text_encoder.`. A model's load_lora_adapter takes that name as `prefix`, or prefix=None "
        "for keys without one. Load what a PeftModel saved with PeftModel.from_pretrained."
    )
    if event["loader"] != "load_lora_weights":
        message, hint = other_convention(keys) or (message, hint)
    if event["loader"].startswith("load_lora"):
        yield "adapter-keys", Diagnosis(Severity.ERROR, Side.PAIR, tuple(keys), message, hint)
