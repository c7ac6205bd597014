"""A folder that a loader has failed on, examined as `inspect` would."""

import os
from collections.abc import Iterator
from dataclasses import replace
from functools import partial
from glob import escape, glob

from checkpoint_doctor.bundles.adapters.config import FILE
from checkpoint_doctor.bundles.opening import open_checkpoint
from checkpoint_doctor.core.errors import DoctorError
from checkpoint_doctor.core.facts import Facts
from checkpoint_doctor.core.findings import Severity, Side
from checkpoint_doctor.core.index import Checkpoint
from checkpoint_doctor.core.results.files import FileReport
from checkpoint_doctor.diagnosis.examine import Examiner
from checkpoint_doctor.diagnosis.resuming import is_result_of_a_run, judge_run
from checkpoint_doctor.diagnosis.side_files import SideFiles, covering
from checkpoint_doctor.diagnosis.summary import file_report
from checkpoint_doctor.files.locate import locate_existing
from checkpoint_doctor.files.place import Place
from checkpoint_doctor.probe.hooks.events import FailedFolder, WatchedCall
from checkpoint_doctor.rules.diagnose import diagnose
from checkpoint_doctor.rules.interface import Diagnosis
from checkpoint_doctor.rules.registry import GROUPS, RULES
from checkpoint_doctor.values.devices import engine_for
from checkpoint_doctor.values.reading import read_values
from checkpoint_doctor.watching.event import Event
from checkpoint_doctor.watching.events.folder_facts import (
    NotAModelFolder,
    ResumePoint,
    UnopenedFolder,
)
from checkpoint_doctor.watching.item import Item
from checkpoint_doctor.watching.journal import Journal
from checkpoint_doctor.watching.unexplained import unexplained

# These make a model's outputs wrong, but never make a loader fail.
_NEVER_THE_CAUSE = (*(rule.name for rule in GROUPS["Values"]), "tokenizer-mismatch")
_BY_RANKS = ("*.distcp", "global_step*", "*_model_states.pt")
_CONFIGS = ("config.json", "model_index.json")


def _judge(journal: Journal, resume: bool, place: Place, checkpoint: Checkpoint) -> FileReport:
    options = journal.config.options_for(place.label)
    options = replace(options, model=None, key=None, only=(), resume=resume)
    values = read_values(checkpoint, engine_for()) if checkpoint.storages else None
    subject = Examiner(options).subject(checkpoint, values, None)
    report = file_report(subject, diagnose(subject), options.selection, list_tensors=False)
    side_files = SideFiles(journal.config.options_for, True, None)
    return covering(report, side_files.examine(place, checkpoint))


def causes_in(journal: Journal, event: Event[WatchedCall], resume: bool = False) -> list[Item]:
    """Return the errors of the event's folder, and the warnings whose symptom the loader shows."""
    try:
        with locate_existing(event.path or "") as place:
            report = _judge(journal, resume, place, open_checkpoint(place))
    except DoctorError as error:
        # A config is loaded from a folder without weights just as well.
        lacks_weights = any(word in event.error for word in ("safetensors", ".bin", "checkpoint"))
        return [_item("load-failure", UnopenedFolder(error=str(error)))] if lacks_weights else []
    journal.formats[event.path or ""] = report.format
    text = event.error.lower()
    return [
        Item(f.rule, Diagnosis(Severity.ERROR, f.side, f.keys, f.facts, part=f.part))
        for f in report.findings
        if f.rule not in _NEVER_THE_CAUSE
        if f.severity is Severity.ERROR
        or (f.severity is Severity.WARNING and any(s in text for s in RULES[f.rule].symptoms))
    ]


def _item(rule: str, facts: Facts, side: Side = Side.FILE) -> Item:
    return Item(rule, Diagnosis(Severity.ERROR, side, (), facts=facts))


def _not_a_model(event: Event[FailedFolder]) -> Iterator[Item]:
    path, loader = event.path or "", event.data["loader"]
    given = partial(NotAModelFolder, path=path, loader=loader, library=event.data["library"])
    if os.path.isfile(path) and loader == "from_pretrained" and not event.data["is_known"]:
        yield _item("other-loader", given(found="file"), Side.PAIR)
    if not os.path.isdir(path) or event.data["library"] == "peft":
        return
    if any(os.path.exists(os.path.join(path, name)) for name in _CONFIGS):
        return
    if os.path.exists(os.path.join(path, FILE)):
        yield _item("unmerged-adapter", given(found="adapter"))
    elif any(glob(os.path.join(escape(path), pattern)) for pattern in _BY_RANKS):
        yield _item("ungathered-shards", given(found="pieces"))
    elif any(word in event.error for word in (*_CONFIGS, "model_type")):
        found = (f for name in _CONFIGS for f in glob(os.path.join(escape(path), "*", name)))
        inner = tuple(sorted(map(os.path.dirname, found)))
        yield _item("load-failure", given(found="no-config", with_config=inner))


def _resume_point(journal: Journal, event: Event[FailedFolder]) -> list[Item]:
    path = event.path or ""
    if not is_result_of_a_run(os.path.dirname(os.path.abspath(path))):
        return []
    with locate_existing(os.path.dirname(path) or ".") as run:
        try:
            whole = judge_run(run, None, partial(_judge, journal, True)).resume_from
        except DoctorError:
            return []
    facts = ResumePoint(path=whole, loader=event.data["loader"])
    return [Item("cannot-resume", Diagnosis(Severity.INFO, Side.FILE, (), facts=facts))]


def folder(journal: Journal, event: Event[FailedFolder]) -> bool:
    """Reply False if an event within the loader explains the error, and this adds nothing."""
    is_resumed = event.data["is_resumed"]
    items = [] if is_resumed else list(_not_a_model(event))
    items = items or causes_in(journal, event, is_resumed)
    if not items and event.data["is_known"]:
        return False
    if items and is_resumed:
        items += _resume_point(journal, event)
    journal.counts["load"] += not event.data["is_known"]
    journal.add(
        event, [i.at(event.site) for i in items] or [unexplained(event, event.data["loader"])]
    )
    return True
