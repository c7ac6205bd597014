"""A folder that a loader has failed on, examined as `inspect` would."""

import os
from collections.abc import Iterator
from dataclasses import replace
from functools import partial
from glob import escape, glob

from checkpoint_doctor.bundles.adapters.advice import as_a_model
from checkpoint_doctor.bundles.adapters.config import FILE
from checkpoint_doctor.bundles.opening import open_checkpoint
from checkpoint_doctor.core.errors import DoctorError
from checkpoint_doctor.core.findings import Severity, Side
from checkpoint_doctor.core.index import Checkpoint
from checkpoint_doctor.core.results import FileReport
from checkpoint_doctor.core.shell import command_text
from checkpoint_doctor.core.text import list_text
from checkpoint_doctor.diagnosis.examine import Examiner
from checkpoint_doctor.diagnosis.resuming import is_result_of_a_run, judge_run
from checkpoint_doctor.diagnosis.side_files import SideFiles, covering
from checkpoint_doctor.diagnosis.summary import file_report
from checkpoint_doctor.files.locate import locate_existing
from checkpoint_doctor.files.place import Place
from checkpoint_doctor.rules.diagnose import diagnose
from checkpoint_doctor.rules.interface import Diagnosis
from checkpoint_doctor.rules.registry import GROUPS, RULES
from checkpoint_doctor.values.devices import engine_for
from checkpoint_doctor.values.reading import read_values
from checkpoint_doctor.watching.event import Event
from checkpoint_doctor.watching.item import Item
from checkpoint_doctor.watching.journal import Journal
from checkpoint_doctor.watching.unexplained import unexplained

# These spoil a model's answers, and stop no loader.
_NEVER_THE_CAUSE = (*(rule.name for rule in GROUPS["Values"]), "tokenizer-mismatch")
_BY_RANKS = ("*.distcp", "global_step*", "*_model_states.pt")
_CONFIGS = ("config.json", "model_index.json")


def _judge(journal: Journal, resume: bool, place: Place, checkpoint: Checkpoint) -> FileReport:
    options = journal.setup.options_for(place.label)
    options = replace(options, model=None, key=None, only=(), resume=resume)
    values = read_values(checkpoint, engine_for()) if checkpoint.storages else None
    subject = Examiner(options).subject(checkpoint, values, None)
    report = file_report(subject, diagnose(subject), options.selection, list_tensors=False)
    side_files = SideFiles(journal.setup.options_for, True, None)
    return covering(report, side_files.examine(place, checkpoint))


def causes_in(journal: Journal, event: Event, resume: bool = False) -> list[Item]:
    """Return the errors of the event's folder, and the warnings whose symptom the loader shows."""
    try:
        with locate_existing(event.path or "") as place:
            report = _judge(journal, resume, place, open_checkpoint(place))
    except DoctorError as error:
        # A config is loaded from a folder without weights just as well.
        lacks_weights = any(word in event["text"] for word in ("safetensors", ".bin", "checkpoint"))
        return [_item("load-failure", str(error), "")] * lacks_weights
    journal.formats[event.path or ""] = report.format
    text = event["text"].lower()
    return [
        Item(f.rule, Diagnosis(Severity.ERROR, f.side, f.keys, f.message, f.hint))
        for f in report.findings
        if f.rule not in _NEVER_THE_CAUSE
        if f.severity is Severity.ERROR
        or (f.severity is Severity.WARNING and any(s in text for s in RULES[f.rule].symptoms))
    ]


def _item(rule: str, message: str, hint: str) -> Item:
    return Item(rule, Diagnosis(Severity.ERROR, Side.FILE, (), message, hint))


def _not_a_model(event: Event) -> Iterator[Item]:
    path, loader = event.path or "", event["loader"]
    if os.path.isfile(path) and loader == "from_pretrained" and not event["is_known"]:
        hint = "Give it a folder with the config and the weights, as save_pretrained writes."
        if event["library"] == "diffusers":
            hint = f"Load a single Stable Diffusion file with `from_single_file`. Or g{hint[1:]}"
        message = "from_pretrained takes a folder, and was given one file."
        yield Item("other-loader", Diagnosis(Severity.ERROR, Side.PAIR, (), message, hint))
    if not os.path.isdir(path) or event["library"] == "peft":
        return
    if any(os.path.exists(os.path.join(path, name)) for name in _CONFIGS):
        return
    if os.path.exists(os.path.join(path, FILE)):
        message = (
            f"{loader} was given a PEFT adapter, not a model. It has no config.json and none of "
            "the base's weights, so a copy of the base's config.json would not help."
        )
        yield _item("unmerged-adapter", message, as_a_model(path))
    elif any(glob(os.path.join(escape(path), pattern)) for pattern in _BY_RANKS):
        message = (
            f"{loader} was given a checkpoint that the ranks of FSDP or DeepSpeed wrote in pieces, "
            "not a model folder."
        )
        hint = (
            "Make a new folder with the base model's config.json and tokenizer, and gather the "
            f"weights into it: `ckpt-doctor fix --in {command_text([path])} --extract --out "
            "NEW/model.safetensors`"
        )
        yield _item("ungathered-shards", message, hint)
    elif any(word in event["text"] for word in (*_CONFIGS, "model_type")):
        found = (f for name in _CONFIGS for f in glob(os.path.join(escape(path), "*", name)))
        hint = "Put the config that was saved with these weights beside them."
        if inner := sorted(map(os.path.dirname, found)):
            hint = f"Give it a folder that has one: {list_text(inner)}."
        yield _item("load-failure", f"The folder has no config.json, which {loader} needs.", hint)


def _with_way_back(journal: Journal, event: Event, item: Item) -> Item:
    path = event.path or ""
    if not is_result_of_a_run(os.path.dirname(event["path"])):
        return item
    with locate_existing(os.path.dirname(path) or ".") as run:
        try:
            whole = judge_run(run, None, partial(_judge, journal, True)).resume_from
        except DoctorError:
            return item
    words = "No other checkpoint of this run can be resumed from."
    if whole is not None:
        words = f"The newest checkpoint that is whole is {whole}: give that to {event['loader']}."
    hint = f"{item.diagnosis.hint} {words}".lstrip()
    return replace(item, diagnosis=item.diagnosis._replace(hint=hint))


def folder(journal: Journal, event: Event) -> bool:
    """Reply whether this event stands for the error."""
    is_resumed = event["is_resumed"]
    items = [] if is_resumed else list(_not_a_model(event))
    items = items or causes_in(journal, event, is_resumed)
    if not items and event["is_known"]:
        return False
    if items and is_resumed:
        items[0] = _with_way_back(journal, event, items[0])
    journal.counts["load"] += not event["is_known"]
    journal.add(event, [i.at(event.site) for i in items] or [unexplained(event, event["loader"])])
    return True
