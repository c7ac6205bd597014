"""The options that training recorded, and those of the project's own command for this file."""

import os
import re
import shlex
from collections.abc import Iterable, Iterator
from contextlib import suppress
from itertools import islice
from pathlib import Path
from typing import Any, NamedTuple

from checkpoint_doctor.bundles.opening import open_checkpoint
from checkpoint_doctor.core.errors import DoctorError
from checkpoint_doctor.files.locate import locate_existing
from checkpoint_doctor.model.argument_files import CONFIG_SUFFIXES, read_arguments
from checkpoint_doctor.model.stored import stored_arguments
from checkpoint_doctor.project.nearby import files_near, shown, text_of
from checkpoint_doctor.suspects import knobs
from checkpoint_doctor.suspects.interface import Basis, Evidence, Proposal, Suspect

_RECORD = re.compile(r"(?i)arg|opt(?!im)|param|config|cfg|setting|flag")
_PICKLES = (".pkl", ".pickle", ".bin", ".pt", ".pth")
# A log begins with argparse's values, as `print(args)` writes them.
_LOGS, _NAMESPACE = (".txt", ".log"), re.compile(r"Namespace\((.*)\)")
_LARGEST_RECORD_BYTES, _MOST_FIELDS = 1 << 20, 20_000
_FOLDERS_ABOVE = 2


class TrainingRecord(NamedTuple):
    source: str
    basis: Basis
    values: dict[str, Any]


# Each knob with its recorded value, where that differs.
_Differing = list[tuple[knobs.Knob, Any]]


def _in_a_pickle(path: str) -> dict[str, Any]:
    with suppress(DoctorError), locate_existing(path) as place:
        fields = stored_arguments(open_checkpoint(place), beside=False).fields
        # The same name in two sections says nothing.
        return {
            name: found[0][1]
            for name, found in fields.items()
            if all(value == found[0][1] for _, value in found)
        }
    return {}


def _by_name(fields: Iterable[tuple[str, Any]]) -> dict[str, Any]:
    """A log that later runs have added to has the training's values first."""
    backwards = reversed(list(islice(fields, _MOST_FIELDS)))
    return {name.rpartition(".")[2].replace("-", "_"): value for name, value in backwards}


def _fields(section: dict[Any, Any]) -> Iterator[tuple[str, Any]]:
    for name, value in section.items():
        items = value if isinstance(value, list) else [value]
        if not any(isinstance(item, dict | list) for item in items):
            yield str(name), value
        elif isinstance(value, dict):
            # Counted, so that YAML's aliases cannot make the walk endless.
            yield "", None
            yield from _fields(value)


def values_in(path: str) -> dict[str, Any]:
    if path.lower().endswith(_LOGS):
        found = knobs.SETTING.finditer(_NAMESPACE.sub(r"\1", text_of(path)))
        return _by_name((match[1], knobs.value_of(match[2])) for match in found)
    if os.path.getsize(path) < _LARGEST_RECORD_BYTES:
        if path.lower().endswith(CONFIG_SUFFIXES):
            with suppress(DoctorError):
                return _by_name(_fields(read_arguments(path)))
        elif path.endswith(_PICKLES):
            return _in_a_pickle(path)
    return {}


def _beside(checkpoint: str) -> Iterator[str]:
    """The working folder holds the project's configs, which are no record of one run."""
    start = Path(checkpoint) if os.path.isdir(checkpoint) else Path(checkpoint).parent
    for number, folder in enumerate((start, *start.parents)[: _FOLDERS_ABOVE + 1]):
        is_shared = Path.cwd().is_relative_to(folder.resolve())
        if is_shared and number:
            return
        paths = sorted((*folder.glob("*.*"), *folder.glob(".hydra/config.yaml")))
        named = [str(p) for p in paths if _RECORD.search(p.stem) or p.stem == Path(checkpoint).stem]
        namesakes = [
            p for p in named if Path(p).stem.startswith(Path(checkpoint).stem) and p != checkpoint
        ]
        if is_shared:
            named = [path for path in named if not re.search("(?i)config|cfg|setting", path)]
        else:
            named += [
                str(p) for p in paths if p.suffix in _LOGS and _NAMESPACE.search(text_of(str(p)))
            ]
        if found := namesakes or [path for path in dict.fromkeys(named) if path != checkpoint]:
            yield from found
            return


def _recorded(checkpoint: str, in_use: list[str]) -> Iterator[TrainingRecord]:
    if os.path.isfile(checkpoint):
        yield TrainingRecord(checkpoint, Basis.RECORD, _in_a_pickle(checkpoint))
    for path in (
        path for path in _beside(checkpoint) if path not in in_use and os.path.isfile(path)
    ):
        yield TrainingRecord(path, Basis.RECORD, values_in(path))


def _flags(line: str) -> dict[str, Any]:
    with suppress(ValueError):
        values: dict[str, list[str]] = {}
        name = ""
        for word in shlex.split(line.strip("#`$ \t"), comments=True):
            key, equals, value = word.partition("=")
            if re.match(r"--?[A-Za-z]", word) or (equals and key.isidentifier()):
                name = key.lstrip("-").replace("-", "_")
                values[name] = [value] if equals else []
            elif name:
                values[name].append(word)
        read = {name: list(map(knobs.value_of, words)) for name, words in values.items()}
        return {name: v[0] if len(v) == 1 else v or True for name, v in read.items()}
    return {}


def _projects_commands(checkpoint: str) -> Iterator[TrainingRecord]:
    """Yield each command in a README or a script that names this file, or its run's folder."""
    path = Path(checkpoint)
    for page in files_near(["."], (".md", ".sh", ".rst")):
        for line in re.sub(r"\\\r?\n", " ", text_of(page)).splitlines():
            words = re.split(r"[\s=\"'`]+", line) if re.search(r"python|torchrun", line) else []
            files = [Path(word) for word in words if Path(word).name == path.name]
            if any(
                len(file.parts) < 2 or len(path.parts) < 2 or file.parts[-2] == path.parts[-2]
                for file in files
            ):
                yield TrainingRecord(shown(page), Basis.PROJECT, _flags(line))


def _differences(evidence: Evidence) -> Iterator[tuple[TrainingRecord, _Differing]]:
    every = [*knobs.options(evidence), *knobs.config_lines(evidence)]
    names = [knob.leaf for knob in every]
    # An option goes before a config's line of the same name.
    settable = [knob for at, knob in enumerate(every) if names.index(knob.leaf) == at]
    in_use = list(evidence.outcome.observed.opened)
    for checkpoint in evidence.checkpoints if settable else ():
        for record in (*_recorded(checkpoint, in_use), *_projects_commands(checkpoint)):
            pairs = [
                (knob, record.values[knob.leaf]) for knob in settable if knob.leaf in record.values
            ]
            yield (
                record,
                [
                    (knob, value)
                    for knob, value in pairs
                    if not knobs.is_same(knob.value, value) and not _is_a_path(knob.value, value)
                ],
            )


def _is_a_path(*values: Any) -> bool:
    return any(isinstance(v, str) and (os.sep in v or os.path.exists(v)) for v in values)


def propose(evidence: Evidence) -> Iterator[Proposal]:
    found = list(_differences(evidence)) if evidence.misfits or evidence.has_figure else []
    for record, pairs in found:
        of_the_model = (knob.set(value) for knob, value in pairs if not knob.is_of_the_run)
        changes = tuple(filter(None, of_the_model))
        if changes:
            yield Proposal(changes, record.basis, record.source)
        # One of them may have been for training alone.
        for left_out in changes if len(changes) > 1 else ():
            rest = tuple(change for change in changes if change is not left_out)
            yield Proposal(rest, max(record.basis, Basis.PROJECT), record.source)
    # A number that is named like a setting of the run, as `train_size` is, may shape the model too.
    for record, pairs in found if evidence.misfits else ():
        numbers = (
            knob.set(value) for knob, value in pairs if knob.is_of_the_run and type(value) is int
        )
        yield from (Proposal((c,), record.basis, record.source, rank=1) for c in numbers if c)


def doubt(evidence: Evidence) -> Iterator[Proposal]:
    found = list(_differences(evidence))
    recorded = {
        name for record, _ in found if record.basis is Basis.RECORD for name in record.values
    }
    for record, pairs in found:
        for knob, value in pairs:
            if knob.is_of_the_run or (record.basis is Basis.PROJECT and knob.leaf in recorded):
                continue
            # Where sources of one kind disagree, none of them decides.
            peers = (other.values for other, _ in found if other.basis is record.basis)
            absent = knob.value if record.basis is Basis.PROJECT else value
            if all(knobs.is_same(values.get(knob.leaf, absent), value) for values in peers):
                yield from (
                    Proposal((c,), record.basis, record.source) for c in [knob.set(value)] if c
                )


SUSPECT = Suspect("records", propose, doubt)
