"""An adapter's load that failed, or left some of the adapter out."""

import os
from dataclasses import replace

from checkpoint_doctor.bundles.adapters.config import FILE
from checkpoint_doctor.bundles.opening import open_checkpoint
from checkpoint_doctor.core.errors import DoctorError
from checkpoint_doctor.core.findings import Severity
from checkpoint_doctor.core.model import ModelIndex
from checkpoint_doctor.files.locate import locate_existing
from checkpoint_doctor.probe.hooks.events import AdapterLoad
from checkpoint_doctor.rules.diagnose import diagnose
from checkpoint_doctor.rules.interface import Diagnoses
from checkpoint_doctor.rules.models.adapter_outcome import judge_adapter
from checkpoint_doctor.rules.registry import GROUPS
from checkpoint_doctor.watching.event import Event
from checkpoint_doctor.watching.events.folders import causes_in
from checkpoint_doctor.watching.events.loads import examiner_for
from checkpoint_doctor.watching.item import Item
from checkpoint_doctor.watching.journal import Journal
from checkpoint_doctor.watching.live import model_index
from checkpoint_doctor.watching.unexplained import unexplained


def adapter(journal: Journal, event: Event[AdapterLoad]) -> None:
    journal.counts["load"] += 1
    keys, in_the_file = event.data["keys"], Diagnoses()
    if event.path and keys is None:
        keys, in_the_file = _examine(journal, event, event.path)
    found = judge_adapter(event.data, keys, in_the_file)
    items = [Item(rule, diagnosis._replace(repair=None)) for rule, diagnosis in found]
    if event.failed and not any(item.diagnosis.severity is Severity.ERROR for item in items):
        items = causes_in(journal, event) if event.path else []
        items = items or [unexplained(event, event.data["loader"])]
    journal.add(event, [item.at(event.site) for item in items])


def _model(event: Event[AdapterLoad]) -> ModelIndex | None:
    for step in event.data["steps"]:
        if step["model"]:
            model = model_index(event, step["model"])
            # The model may hold other adapters too, with ranks of their own.
            names = (n for n in model.tensors if ".lora_" not in n or step["name"] in n.split("."))
            return replace(model, tensors={name: model.tensors[name] for name in names})
    return model_index(event, event.data["model"]) if event.data["model"] else None


def _examine(
    journal: Journal, event: Event[AdapterLoad], path: str
) -> tuple[list[str] | None, Diagnoses]:
    """Return the file's keys, if it can be read, and what the rules about adapters find."""
    try:
        with locate_existing(path) as place:
            checkpoint = open_checkpoint(place)
            subject = examiner_for(journal, event).subject(checkpoint, None, None)
            # diffusers needs no config.
            needs_config = not event.data["loader"].startswith("load_lora")
            has_config = os.path.exists(os.path.join(path, FILE))
            rules = GROUPS["Adapters"] if needs_config or has_config else ()
            found = diagnose(replace(subject, base=_model(event)), rules)
    except DoctorError:
        return None, []
    journal.formats[path] = checkpoint.format
    is_read = not any(defect.remedy for defect in checkpoint.defects)
    return [tensor.name for tensor in checkpoint.tensors] if is_read else None, found
