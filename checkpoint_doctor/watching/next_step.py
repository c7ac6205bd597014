"""Gives `run` a "Next:". `fix` needs a model, so the live one is described in a manifest."""

import os
import tempfile
from collections.abc import Callable
from dataclasses import replace

from checkpoint_doctor.core.errors import DoctorError
from checkpoint_doctor.core.findings import Severity
from checkpoint_doctor.core.model import ModelIndex
from checkpoint_doctor.core.results import FileReport
from checkpoint_doctor.model.manifest import manifest_text
from checkpoint_doctor.watching.journal import Journal

# Given a checkpoint, a manifest and the weights' place, returns what `inspect` proposes.
Propose = Callable[[str, str, str | None], tuple[str, ...] | None]
# These would change what else the file holds, which the program goes on to read.
_RESTRUCTURING = ("--extract", "--drop")


def with_next(file: FileReport, journal: Journal, propose: Propose) -> FileReport:
    loads = journal.repairable.get(file.path, {})
    if len(loads) != 1 or not any(finding.severity is Severity.ERROR for finding in file.findings):
        return file
    ((place, model),) = loads.items()
    manifest = _written(model)
    try:
        command = propose(file.path, manifest, place) or ()
    except DoctorError:
        command = ()
    if command[1:2] != ("fix",) or not set(command).isdisjoint(_RESTRUCTURING):
        os.unlink(manifest)
        return file
    return replace(file, next=command)


def _written(model: ModelIndex) -> str:
    descriptor, path = tempfile.mkstemp(prefix="model-", suffix=".json")
    with open(descriptor, "w", encoding="utf-8") as file:
        file.write(manifest_text(model, "model"))
    return path
