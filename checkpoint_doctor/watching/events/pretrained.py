"""A `from_pretrained` that failed, judged by the rules against the model that it built."""

from dataclasses import replace

from checkpoint_doctor.bundles.opening import open_checkpoint
from checkpoint_doctor.core.errors import DoctorError
from checkpoint_doctor.files.locate import locate_existing
from checkpoint_doctor.probe.hooks.events import FailedPretrained
from checkpoint_doctor.rules.diagnose import diagnose
from checkpoint_doctor.values.devices import engine_for
from checkpoint_doctor.values.reading import read_values
from checkpoint_doctor.watching.event import Event
from checkpoint_doctor.watching.events.folders import causes_in
from checkpoint_doctor.watching.events.loads import examiner_for, note_misfit, without_repeats
from checkpoint_doctor.watching.journal import Journal
from checkpoint_doctor.watching.live import WatchedModel, model_index
from checkpoint_doctor.watching.load_items import items_of
from checkpoint_doctor.watching.unexplained import unexplained, with_a_cause


def pretrained(journal: Journal, event: Event[FailedPretrained]) -> None:
    journal.counts["load"] += 1
    data, place = event.data, None
    try:
        place = locate_existing(data["path"]) if data["path"] else None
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
        if data["model"] is not None:
            given = {tensor.name: tensor.view.shape for tensor in checkpoint.tensors}
            index = replace(model_index(event, data["model"]), pretrained=True)
            model = WatchedModel(event.ask, index, given, data["objections"])
        values = read_values(checkpoint, engine_for())
        subject = examiner_for(journal, event, model).subject(checkpoint, values, None)
        diagnoses = diagnose(subject)
    journal.formats[event.path or ""] = checkpoint.format
    # The model is made inside the call, so nothing can be mended between that and the load.
    items = [
        replace(i, diagnosis=i.diagnosis._replace(repair=None))
        for i in items_of(event, subject, diagnoses)
    ]
    journal.add(event, with_a_cause(event, without_repeats(items), "from_pretrained"))
    if subject.fit is not None:
        demanded = data["objections"]["mismatched"] if data["objections"] else []
        note_misfit(journal, event, subject.fit, data["built"], demanded)
