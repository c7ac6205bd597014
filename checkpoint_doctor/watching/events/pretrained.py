"""A `from_pretrained` that failed, judged by the rules against the model that it built."""

from dataclasses import replace

from checkpoint_doctor.bundles.opening import open_checkpoint
from checkpoint_doctor.core.errors import DoctorError
from checkpoint_doctor.files.locate import locate_existing
from checkpoint_doctor.rules.diagnose import diagnose
from checkpoint_doctor.values.devices import engine_for
from checkpoint_doctor.values.reading import read_values
from checkpoint_doctor.watching.event import Event
from checkpoint_doctor.watching.events.folders import causes_in
from checkpoint_doctor.watching.events.loads import examiner_for, record
from checkpoint_doctor.watching.journal import Journal
from checkpoint_doctor.watching.live import WatchedModel, model_index
from checkpoint_doctor.watching.load_items import items_of
from checkpoint_doctor.watching.unexplained import unexplained


def pretrained(journal: Journal, event: Event) -> None:
    journal.counts["load"] += 1
    place = None
    try:
        place = locate_existing(event["path"]) if event["path"] else None
        checkpoint = open_checkpoint(place) if place else None
    except DoctorError:
        checkpoint = None
    if place is not None and checkpoint is None:
        items = [item.at(event.site) for item in causes_in(journal, event)]
        journal.add(event, items or [unexplained(event, "from_pretrained")])
        return
    if place is None or checkpoint is None:
        journal.note(
            f"The weights for from_pretrained at {event.site} are not on disk, and not examined."
        )
        return
    with place:
        model = None
        if event["model"] is not None:
            given = {tensor.name: tensor.view.shape for tensor in checkpoint.tensors}
            model = WatchedModel(event, model_index(event, event["model"], pretrained=True), given)
        values = read_values(checkpoint, engine_for())
        subject = examiner_for(journal, event, model).subject(checkpoint, values, None)
        diagnoses = diagnose(subject)
    journal.formats[event.path or ""] = checkpoint.format
    # The model is made inside the call, so nothing can be mended between that and the load.
    items = [
        replace(i, diagnosis=i.diagnosis._replace(repair=None))
        for i in items_of(event, subject, diagnoses)
    ]
    record(journal, event, subject, items, "from_pretrained")
