"""The repairs of `fix`, into a new file, with the change that makes the program use it."""

import os
import tempfile
from collections.abc import Iterator
from contextlib import ExitStack, suppress
from dataclasses import replace
from pathlib import Path

from checkpoint_doctor.bundles.opening import open_checkpoint
from checkpoint_doctor.config.options import Options
from checkpoint_doctor.core.errors import DoctorError
from checkpoint_doctor.core.model import Described
from checkpoint_doctor.core.policy import Policy, Selection
from checkpoint_doctor.core.progress import silent
from checkpoint_doctor.core.results.files import FileReport
from checkpoint_doctor.core.text import list_text
from checkpoint_doctor.core.ways import Cost
from checkpoint_doctor.diagnosis.examine import Examiner
from checkpoint_doctor.diagnosis.prescribe import RefusedError
from checkpoint_doctor.diagnosis.treat import treat
from checkpoint_doctor.files.locate import locate_existing
from checkpoint_doctor.output.destination import Destination
from checkpoint_doctor.patching.edits import is_editable
from checkpoint_doctor.repair.request import Request
from checkpoint_doctor.suspects import knobs
from checkpoint_doctor.suspects.interface import Basis, Evidence, Proposal, Suspect
from checkpoint_doctor.trials.changes import AddFile, free_name
from checkpoint_doctor.values.devices import engine_for

_OPTIONS = Options(selection=Selection(), policy=Policy())


def _fix(path: str, out: str | None, request: Request, examiner: Examiner) -> FileReport:
    with ExitStack() as stack:
        return treat(
            stack.enter_context(locate_existing(path)),
            None
            if out is None
            else Destination(path=out, in_place=False, force=False, backup=False),
            request,
            dry_run=out is None,
            examiner=examiner,
            engine=engine_for(),
            progress=silent,
            stack=stack,
        )


def _repaired(
    evidence: Evidence, path: str, request: Request, examiner: Examiner, summary: str = ""
) -> Iterator[Proposal]:
    # `model.pth.tar` keeps both suffixes.
    suffixes = Path(path).suffixes[-2:] if os.path.isfile(path) else []
    suffix = "".join(part for part in suffixes if part[1:].isalpha())
    name = f"{os.path.basename(path).removesuffix(suffix)}-fixed{suffix}"
    new = free_name(os.path.join(os.path.dirname(path) if is_editable(path) else "", name))
    if not (changes := list(knobs.pointing_at(evidence, path, new))):
        return
    with suppress(DoctorError, RefusedError):
        basis = Basis.VARIANT if summary else _basis(_fix(path, None, request, examiner))
        if basis is None or (basis is Basis.GUESS and not evidence.has_figure):
            return
        staged = os.path.join(tempfile.mkdtemp(dir=evidence.staging), name)
        done = _fix(path, staged, request, examiner)
        summary = summary or list_text(dict.fromkeys(repair.action for repair in done.repairs))
        if done.output is not None:
            yield from (Proposal((AddFile(new, staged, summary, path), c), basis) for c in changes)


def _basis(planned: FileReport) -> Basis | None:
    guesses = [step for r in planned.repairs if r.grade == "guess" for step in r.steps]
    if not planned.repairs or planned.fits is False:
        return None
    if any(step.action != "rename" for step in guesses):
        return Basis.GUESS
    return Basis.SAME_SHAPES if guesses else Basis.MECHANICAL


def _to_fit(evidence: Evidence) -> Iterator[Proposal]:
    for misfit in evidence.misfits:
        if misfit.path and os.path.exists(misfit.path) and not misfit.moves_a_layer:
            examiner = Examiner(replace(_OPTIONS, key=misfit.place), Described(misfit.model))
            yield from _repaired(evidence, misfit.path, Request(accepts=Cost.GUESS), examiner)


def _as_a_start(evidence: Evidence) -> Iterator[Proposal]:
    """A program that begins some layers afresh starts a new training, and cannot resume the old."""
    observed = evidence.outcome.observed
    weights = [weight for account in observed.accounts for weight in account["weights"].values()]
    places = {
        weight["key"].partition("/")[0]
        for weight in weights
        if "/" in (weight["key"] or "") and weight["key"]
    }
    if not places or all(weight["origin"] != "initial" for weight in weights):
        return
    for path, _ in evidence.alarms("optimizer-mismatch"):
        with locate_existing(path) as place:
            states = {optimizer.path for optimizer in open_checkpoint(place).optimizers} - places
        summary = "the same file without its optimizer, for a new training"
        request = Request(drops=tuple(sorted(states)))
        yield from _repaired(evidence, path, request, Examiner(_OPTIONS), summary)


def propose(evidence: Evidence) -> Iterator[Proposal]:
    yield from _to_fit(evidence)
    yield from _as_a_start(evidence)
    misfits = {misfit.path for misfit in evidence.misfits}
    for file in evidence.outcome.files:
        is_alarmed = any(finding in evidence.outcome.alarms for finding in file.findings)
        is_unread = file.path not in evidence.outcome.observed.opened_checkpoints
        if (
            is_alarmed
            and is_unread
            and file.path in evidence.checkpoints
            and file.path not in misfits
        ):
            yield from _repaired(evidence, file.path, Request(), Examiner(_OPTIONS))


SUSPECT = Suspect("repairs", propose)
