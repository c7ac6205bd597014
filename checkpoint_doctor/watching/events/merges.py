"""A program that copies what fits from a file into the model's own state dict, and loads that."""

import os
from collections.abc import Collection
from dataclasses import replace

from checkpoint_doctor.bundles.opening import open_checkpoint
from checkpoint_doctor.files.locate import locate
from checkpoint_doctor.matching.fit import Fit
from checkpoint_doctor.rules.diagnose import diagnose
from checkpoint_doctor.rules.registry import GROUPS
from checkpoint_doctor.watching.event import Event
from checkpoint_doctor.watching.events.loads import examiner_for, record
from checkpoint_doctor.watching.journal import Item, Journal
from checkpoint_doctor.watching.live import WatchedModel, model_index
from checkpoint_doctor.watching.load_items import items_of


def merge(journal: Journal, event: Event) -> None:
    """The dict itself always fits, so it is the file that shows why something was left out."""
    journal.counts["load"] += 1
    if event["model"] is None or not os.path.isfile(event["path"]):
        return
    model = WatchedModel(event, model_index(event, event["model"]), {})
    with locate(event.path or "") as place:
        subject = examiner_for(journal, event, model).subject(open_checkpoint(place), None, None)
        diagnoses = diagnose(subject, GROUPS["Fit to the model"])
    if subject.fit is not None:
        found = items_of(event, subject, diagnoses)
        items = (replace(item, diagnosis=item.diagnosis._replace(repair=None)) for item in found)
        relevant = [item for item in items if _explains_a_gap(item, subject.fit, event["gaps"])]
        record(journal, event, subject, relevant, "load_state_dict")


def _explains_a_gap(item: Item, fit: Fit, missed: Collection[str]) -> bool:
    """The program may well have dealt with a prefix or a name itself."""
    if item.rule == "unexpected-key":
        return not fit.shares_any_tensor or not any(c.rule == "renamed-keys" for c in fit.claims)
    partners = {tensor.key: wanted for tensor, wanted in fit.partners().items()}
    wanted = [partners[key] for key in item.diagnosis.keys if key in partners]
    if item.rule == "renamed-keys":
        matrices = (t for t in wanted if t.parameter and not t.tied_to and len(t.shape or ()) > 1)
        if any(tensor.name not in missed for tensor in matrices):
            return False
    return any(name in missed for name in (*item.diagnosis.keys, *(t.name for t in wanted)))
