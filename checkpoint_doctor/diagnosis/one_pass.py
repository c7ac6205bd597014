"""Reads the input of a `fix`, and begins its output meanwhile where that is likely to pay."""

from collections.abc import Sequence
from contextlib import ExitStack, suppress

from checkpoint_doctor.core.errors import DoctorError
from checkpoint_doctor.core.index import Checkpoint
from checkpoint_doctor.core.limits import MIB
from checkpoint_doctor.core.progress import Progress
from checkpoint_doctor.diagnosis.examine import Examiner
from checkpoint_doctor.diagnosis.prescribe import RefusedError, prescribe
from checkpoint_doctor.formats.interface import Blueprint
from checkpoint_doctor.output.destination import Destination
from checkpoint_doctor.output.head_start import HeadStart
from checkpoint_doctor.repair.planner import Edit
from checkpoint_doctor.repair.request import Request
from checkpoint_doctor.repair.target import Target
from checkpoint_doctor.rules.diagnose import diagnose
from checkpoint_doctor.values.engine import Engine
from checkpoint_doctor.values.probe import Probe
from checkpoint_doctor.values.reading import read_values

# With smaller tensors, planning twice takes longer than reading twice.
SMALLEST_AVERAGE_BYTES = MIB


def forecast(
    source: Checkpoint, request: Request, target: Target, examiner: Examiner, edits: Sequence[Edit]
) -> Blueprint | None:
    """Return the file that a plan made without the values would write, if that is worth knowing."""
    # A cast is planned from the values, and a model would be tried twice.
    if target.is_folder or request.dtype or examiner.model or source.defects:
        return None
    if source.size_bytes < SMALLEST_AVERAGE_BYTES * max(len(source.tensors), 1):
        return None
    with suppress(DoctorError, RefusedError):
        subject = examiner.subject(source, None, examiner.options.key)
        output = prescribe(examiner, subject, diagnose(subject), request, target, edits).output
        if isinstance(output, Blueprint) and not output.is_copy:
            return output
    return None


def read_for_fix(
    source: Checkpoint,
    expected: Blueprint | None,
    destination: Destination | None,
    stack: ExitStack,
    engine: Engine,
    progress: Progress,
) -> tuple[Probe, HeadStart | None]:
    """An error in the early write is dropped: the real write meets it again, and reports it."""
    if expected is not None and destination is not None and not destination.remote:
        with suppress(OSError, DoctorError), ExitStack() as attempt:
            head = HeadStart(expected, destination.path)
            attempt.callback(head.discard)
            scan = head.read(source, engine, progress)
            stack.push(attempt.pop_all())
            return Probe(scan, engine), head
    return read_values(source, engine, progress, always_checksum=True), None
