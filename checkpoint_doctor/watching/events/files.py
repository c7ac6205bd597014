"""Files that the program fails to read, and files that it has just saved."""

import os
from collections.abc import Collection, Iterable, Iterator
from contextlib import contextmanager
from dataclasses import replace
from math import prod

from checkpoint_doctor.bundles.opening import open_checkpoint
from checkpoint_doctor.core.findings import Severity, Side
from checkpoint_doctor.core.index import Checkpoint
from checkpoint_doctor.core.model import ModelIndex, Unregistered
from checkpoint_doctor.core.steps import safe
from checkpoint_doctor.files.locate import locate
from checkpoint_doctor.formats.detect import read_file
from checkpoint_doctor.formats.registry import FORMATS
from checkpoint_doctor.patching.cures import SourceFix, cures_for_model, map_location
from checkpoint_doctor.probe.hooks.events import (
    FailedRead,
    FileSaved,
    FileUse,
    LackingName,
    Located,
)
from checkpoint_doctor.project.nearby import shown
from checkpoint_doctor.rules.diagnose import diagnose
from checkpoint_doctor.rules.fit import unregistered_layers
from checkpoint_doctor.rules.interface import Diagnoses, Diagnosis, Rule
from checkpoint_doctor.rules.loading import other_loader
from checkpoint_doctor.rules.loading.device_tag import DeviceTags
from checkpoint_doctor.rules.loading.pickle_facts import RefusedPickle
from checkpoint_doctor.rules.loading.pickle_globals import acts_on_the_system
from checkpoint_doctor.rules.program import pickled_class
from checkpoint_doctor.rules.registry import GROUPS, RULES
from checkpoint_doctor.values.devices import engine_for
from checkpoint_doctor.values.reading import read_values
from checkpoint_doctor.watching.event import Event, ProgramBytes, is_installed
from checkpoint_doctor.watching.events.loads import examiner_for
from checkpoint_doctor.watching.item import Item
from checkpoint_doctor.watching.journal import Journal
from checkpoint_doctor.watching.unexplained import unexplained

# What is wrong with a new file whoever loads it. Its layout and its pickle may well be meant.
_AT_A_SAVE = (*GROUPS["Values"], RULES["ungathered-shards"])
_AT_A_READ = (*GROUPS["Damage"], *GROUPS["Loading"])
_MAPPED = safe("mapped the file's tensors to the CPU", ())
_TAGGED = Diagnosis(Severity.ERROR, Side.FILE, (), facts=DeviceTags(devices=(), are_known=True))


@contextmanager
def _opened(journal: Journal, event: Event[FailedRead | FileSaved]) -> Iterator[Checkpoint | None]:
    if event.data["size"] is not None:
        yield read_file(ProgramBytes(event.ask, 0, event.data["size"]))
    elif event.path and os.path.isfile(event.path):
        with locate(event.path) as place:
            checkpoint = open_checkpoint(place, among_others=event.data["kind"] == "read")
            journal.formats[place.label] = checkpoint.format
            yield checkpoint
    else:
        journal.note(
            f"The stream that is used at {event.site} is not a file, and was not examined."
        )
        yield None


def _examine(
    journal: Journal,
    event: Event[Located],
    checkpoint: Checkpoint | None,
    rules: Iterable[Rule],
    is_data: bool = False,
) -> Diagnoses:
    if checkpoint is None:
        return []
    values = read_values(checkpoint, engine_for())
    subject = examiner_for(journal, event).subject(checkpoint, values, None)
    if is_data:
        # Data marks its gaps with NaN, and may have any scale. A tensor that is all NaN is no data.
        void = [t for t, summary in subject.summaries.items() if summary.nans == prod(t.view.shape)]
        subject = replace(subject, tensors=void)
    return diagnose(subject, rules)


def _may_be_a_mistake(event: Event[FileSaved], saved: Checkpoint) -> bool:
    """A shard's siblings are yet to be written, and a library knows when it saves by ranks."""
    if saved.piece is None:
        return True
    return saved.piece.of_one_rank and not is_installed(event.data["stack"][0][0])


def _in_a_program(rule: str, found: Diagnosis, event: Event[Located]) -> Item:
    """Its repair is one for `fix`, which the hint names. `run --fix` changes no file."""
    return Item(rule, found._replace(repair=None), keys_vary=True).at(event.site)


def opened(journal: Journal, event: Event[FileUse]) -> None:
    journal.counts["read"] += 1
    journal.observed.opened_checkpoints.update(filter(None, [event.path]))


def absent(journal: Journal, event: Event[FileUse]) -> None:
    journal.observed.absent.update(filter(None, [event.path]))


def read(journal: Journal, event: Event[FailedRead]) -> None:
    """A warning whose symptom is in the error is the cause of that error."""
    journal.counts["load"] += 1
    with _opened(journal, event) as checkpoint:
        if item := _for_another_loader(event, checkpoint):
            journal.add(event, [item.at(event.site)])
            return
        diagnoses = _examine(journal, event, checkpoint, _AT_A_READ)
    text, items = event.error.lower(), []
    # A stream cannot be examined, but this error needs no evidence.
    if "attempting to deserialize object on" in text and checkpoint is None:
        items.append(_device_tag(event, _TAGGED))
    for rule, found in diagnoses:
        is_cause = any(symptom in text for symptom in RULES[rule].symptoms)
        if rule == "device-tag" and is_cause:
            items.append(_device_tag(event, found))
        elif is_cause and found.severity is not Severity.ERROR and rule == "needs-unsafe-load":
            items.append(_in_a_program(rule, _refusal(event, found), event))
        elif is_cause or found.severity is not Severity.INFO:
            items.append(_in_a_program(rule, found, event))
    journal.add(event, items or [unexplained(event, event.data["loader"])])


def _for_another_loader(event: Event[FailedRead], checkpoint: Checkpoint | None) -> Item | None:
    """Return why an intact file does not open in this program."""
    if checkpoint is None or any(defect.remedy for defect in checkpoint.defects):
        return None
    named = checkpoint.pickle.globals if checkpoint.pickle else ()
    if (lacking := event.data["lacking"]) and not any(map(acts_on_the_system, named)):
        return Item(pickled_class.RULE.name, _not_importable(lacking, named))
    found = other_loader.misapplied(
        event.data["loader"], FORMATS[checkpoint.format], checkpoint.path
    )
    return Item(other_loader.RULE.name, found) if found and checkpoint.tensors else None


def _not_importable(lacking: LackingName, named: Collection[str]) -> Diagnosis:
    """`named` are all the dotted names in the pickle."""
    module, name, package = lacking["module"], lacking["name"], lacking["package"]
    # Under `python -m`, the error calls the main module by its full name.
    if f"__main__.{name}" in named and f"{module}.{name}" not in named:
        module = "__main__"
    names = [f"{module}.{name}"] if name else [n for n in named if n.startswith(f"{module}.")]
    facts = pickled_class.NotImportable(
        names=tuple(names or [module]), package=package and shown(package)
    )
    return Diagnosis(Severity.ERROR, Side.PAIR, (), facts)


def _refusal(event: Event[FailedRead], found: Diagnosis) -> Diagnosis:
    """Add the call that refused the file, if `weights_only` is all that stands in the way."""
    facts, line = found.facts, event.lines[0]
    is_refusal = "weights only load failed" in event.error.lower()
    if is_refusal and isinstance(facts, RefusedPickle) and not facts.unsafe_load_fails:
        facts = facts.replace(
            call=str(line), is_library_call=is_installed(event.data["stack"][0][0])
        )
        found = found._replace(side=Side.PAIR, facts=facts)
    return found._replace(severity=Severity.ERROR)


def _device_tag(event: Event[Located], found: Diagnosis) -> Item:
    found = found._replace(severity=Severity.ERROR, repair=_MAPPED)
    return Item("device-tag", found, (SourceFix(map_location, event.site),), keys_vary=True).at(
        event.site
    )


def mapped(journal: Journal, event: Event[FileUse]) -> None:
    journal.record(event, lambda: [_device_tag(event, _TAGGED)], is_mended=True)


def save(journal: Journal, event: Event[FileSaved]) -> None:
    journal.counts["save"] += 1
    journal.observed.saved.update(filter(None, [event.path]))
    with _opened(journal, event) as checkpoint:
        rules = (
            _AT_A_SAVE if checkpoint and _may_be_a_mistake(event, checkpoint) else GROUPS["Values"]
        )
        diagnoses = _examine(journal, event, checkpoint, rules, event.data["is_data"])
    items = [_in_a_program(*found, event) for found in diagnoses]
    rows = (
        {**row, "location": event.resolved(row["location"])} for row in event.data["unregistered"]
    )
    model = ModelIndex("", {}, unregistered=tuple(Unregistered(**row) for row in rows))
    rule = unregistered_layers.RULE.name
    for found in unregistered_layers.diagnoses(model.unregistered):
        cures = tuple(cures_for_model(rule, found.locations, model))
        items.append(Item(rule, found, cures).at(event.site))
    if alarms := [item for item in items if item.diagnosis.severity is not Severity.INFO]:
        journal.record(event, lambda: alarms)


def unexamined(journal: Journal, event: Event[FileUse]) -> None:
    journal.note(f"{event.site} saves so often that only some of its files were examined.")
