"""Checkpoints nearby that fit the model or were not found, and those that a resume needs too."""

import os
import re
from collections.abc import Iterator
from contextlib import suppress
from itertools import takewhile
from pathlib import Path

from checkpoint_doctor.bundles.opening import open_checkpoint
from checkpoint_doctor.core.errors import DoctorError
from checkpoint_doctor.core.model import ModelIndex
from checkpoint_doctor.core.text import natural_order
from checkpoint_doctor.diagnosis.screening import is_harmless
from checkpoint_doctor.files.locate import locate_existing
from checkpoint_doctor.matching.names import unwrapped
from checkpoint_doctor.matching.weights import locate_weights
from checkpoint_doctor.patching.edits import is_editable
from checkpoint_doctor.project.nearby import files_near, shown
from checkpoint_doctor.suspects import knobs
from checkpoint_doctor.suspects.interface import Basis, Evidence, Proposal, Suspect
from checkpoint_doctor.trials.changes import MoveAside, free_name

_MOST_READ, _MOST_TRIED = 200, 3


def _fits(path: str, model: ModelIndex | None) -> bool:
    """Go by the index alone. Without a model, any file that is whole fits."""
    with suppress(DoctorError), locate_existing(path) as place:
        checkpoint = open_checkpoint(place)
        if model is None or checkpoint.defects or not checkpoint.tensors:
            return bool(checkpoint.tensors) and not any(d.remedy for d in checkpoint.defects)
        held = locate_weights(checkpoint, None, model).tensors.items()
        shapes = {unwrapped(name): tensor.view.shape for name, tensor in held}
        wanted = (t for t in model.tensors.values() if t.parameter and not t.tied_to)
        return all(shapes.get(unwrapped(tensor.name)) == tensor.shape for tensor in wanted)
    return False


def _siblings(path: str) -> list[str]:
    """The latest come first."""
    found = (
        str(sibling)
        for sibling in Path(path).parent.glob(f"*{Path(path).suffix}")
        if sibling.is_file()
    )
    return sorted(
        (sibling for sibling in found if sibling != path), key=natural_order, reverse=True
    )[:_MOST_READ]


def _in_its_place(evidence: Evidence, path: str, model: ModelIndex | None) -> Iterator[Proposal]:
    others = [other for other in _siblings(path) if other not in evidence.checkpoints]
    fitting = [other for other in others if _fits(other, model)]
    changes = [
        c for other in fitting[:_MOST_TRIED] for c in knobs.pointing_at(evidence, path, other)
    ]
    yield from (Proposal((change,), Basis.OTHER_FILE) for change in changes)
    if fitting and not changes and is_editable(path):
        # Nothing names it, so the program has picked it, and will pick another.
        def pattern(name: str) -> str:
            return re.sub(r"\d+", "", name)

        stale = [
            other for other in others if other not in fitting and pattern(other) == pattern(path)
        ]
        aside = free_name(f"{os.path.dirname(path) or 'checkpoints'}-set-aside")
        yield Proposal((MoveAside((path, *stale), aside),), Basis.OTHER_FILE)


def _elsewhere(evidence: Evidence, path: str) -> Iterator[Proposal]:
    """Only the same path below another folder counts. Another run's `best.pt` is another model."""
    for found in map(shown, files_near(["."], (os.path.basename(path).lower(),))):
        if found.endswith(os.sep + path):
            changes = knobs.pointing_at(evidence, path, found)
            yield from (Proposal((change,), Basis.VARIANT) for change in changes)


def _words(text: str) -> set[str]:
    return set(re.findall(r"[a-z]+|[0-9]+", text.lower()))


def _beginning(texts: list[str]) -> str:
    columns = takewhile(lambda column: len(set(column)) == 1, zip(*texts, strict=False))
    return "".join(column[0] for column in columns).rstrip("-_")


def _companions(evidence: Evidence) -> Iterator[Proposal]:
    """Set the options that are named like the one that gave a file, to files of the same step."""
    every = knobs.options(evidence)
    for given in (
        k
        for k in every
        if isinstance(k.value, str) and os.path.relpath(k.value or ".") in evidence.checkpoints
    ):
        numbers = re.findall(r"\d+", os.path.basename(given.value))[:1]
        files = [
            f
            for f in _siblings(given.value)
            if re.findall(r"\d+", os.path.basename(f))[:1] == numbers
        ]
        files, changes = [file for file in files if is_harmless(file, ())], []
        for knob in (
            k for k in every if k.value in (None, "") and _words(k.name) & _words(given.name)
        ):
            extra_words = _words(knob.name) - _words(given.name)
            named = [
                file
                for file in files
                for word in _words(Path(file).stem) - _words(Path(given.value).stem)
                if any(word.startswith(part) or part.startswith(word) for part in extra_words)
            ]
            # Several files, as for two optimizers, are given by what their names begin with.
            if named and (change := knob.set(_beginning(named))):
                changes.append(change)
        if changes:
            yield Proposal(tuple(changes), Basis.VARIANT, os.path.dirname(given.value))


def propose(evidence: Evidence) -> Iterator[Proposal]:
    models = {misfit.path: misfit.model for misfit in evidence.misfits}
    misused = {path for path, _ in evidence.alarms("other-contents")}
    alarmed = [
        file.path
        for file in evidence.outcome.files
        if file.path in evidence.checkpoints
        and any(f in evidence.outcome.alarms for f in file.findings)
    ]
    for path in filter(os.path.isfile, alarmed):
        was_opened = path in evidence.outcome.observed.opened_checkpoints
        if path in models or path in misused or not was_opened:
            yield from _in_its_place(evidence, path, models.get(path))
    is_fatal = any(
        failure.kind == "FileNotFoundError" for failure in evidence.outcome.observed.failures
    )
    if is_fatal or any(evidence.alarms("absent-checkpoint")):
        for path in sorted(evidence.outcome.observed.absent):
            yield from _elsewhere(evidence, path)
    if evidence.outcome.observed.trains:
        yield from _companions(evidence)


SUSPECT = Suspect("other files", propose)
