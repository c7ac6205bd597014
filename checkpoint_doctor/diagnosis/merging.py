"""`fix --base`: judges the adapter, and then treats the base with the merge as its first edit."""

from contextlib import ExitStack
from dataclasses import replace

from threadpoolctl import threadpool_limits

from checkpoint_doctor.bundles.adapters.config import FILE, ConfigError
from checkpoint_doctor.bundles.adapters.contents import adapter_in
from checkpoint_doctor.bundles.opening import open_checkpoint
from checkpoint_doctor.config.options import Options
from checkpoint_doctor.core.errors import DoctorError
from checkpoint_doctor.core.findings import Severity
from checkpoint_doctor.core.index import Checkpoint
from checkpoint_doctor.core.policy import Policy, Selection
from checkpoint_doctor.core.progress import Progress
from checkpoint_doctor.core.results import FileReport
from checkpoint_doctor.core.ways import Cost
from checkpoint_doctor.diagnosis.examine import Examiner
from checkpoint_doctor.diagnosis.prescribe import RefusedError
from checkpoint_doctor.diagnosis.summary import file_report
from checkpoint_doctor.diagnosis.treat import treat
from checkpoint_doctor.files.place import Place
from checkpoint_doctor.output.destination import Destination
from checkpoint_doctor.repair.request import Request
from checkpoint_doctor.rules.diagnose import diagnose
from checkpoint_doctor.values.engine import Engine
from checkpoint_doctor.values.reading import read_values


def merge(
    base: Place,
    place: Place,
    destination: Destination | None,
    request: Request,
    *,
    dry_run: bool,
    examiner: Examiner,
    engine: Engine,
    progress: Progress,
    stack: ExitStack,
) -> FileReport:
    if destination is not None:
        destination.check(base.address)
    adapter = _sound_adapter(place, destination, examiner.options, engine)
    request = replace(request, adapter=adapter)
    # Each of our threads multiplies matrices. Threads of BLAS inside them triple the work.
    stack.enter_context(threadpool_limits(1, "blas"))
    report = treat(
        base,
        destination,
        request,
        dry_run=dry_run,
        examiner=examiner,
        engine=engine,
        progress=progress,
        stack=stack,
    )
    return replace(report, path=place.label)


def _sound_adapter(
    place: Place, destination: Destination | None, options: Options, engine: Engine
) -> Checkpoint:
    is_its_file = not place.is_folder() and place.name.startswith("adapter_")
    folder = place.parent() if is_its_file else place
    checkpoint = open_checkpoint(folder)
    if (adapter := adapter_in(checkpoint)) is None:
        raise DoctorError(
            f"{place.label} is not a PEFT adapter. With --base, --in takes a folder that has "
            f"{FILE} and adapter_model.safetensors."
        )
    if destination is not None:
        destination.check_apart(folder)
    examiner = Examiner(replace(options, key=None, policy=Policy()))
    subject = examiner.subject(checkpoint, read_values(checkpoint, engine), None)
    # What a safe repair would mend does not matter here. Ignoring damage does not lift it.
    faults = [
        (rule, found)
        for rule, found in diagnose(subject)
        if found.severity is Severity.ERROR
        and not (found.repair and found.repair.cost is Cost.NOTHING)
        and (found.remedy or options.selection.wants(rule))
    ]
    if faults:
        note = "Nothing was written, because the adapter is faulty. Mend it first."
        raise RefusedError(replace(file_report(subject, faults, Selection()), notes=(note,)))
    if kind := adapter.config.unmergeable:
        raise DoctorError(
            f"{place.label} is an adapter of the kind {kind}, and --base merges LoRA and DoRA on "
            "an unchanged base. Nothing was written. Use PEFT's merge_and_unload(), where the kind "
            "can be merged at all."
        )
    try:
        for layer in adapter.layers():
            adapter.config.scale(layer)
            adapter.config.saved_module(layer)
    except ConfigError as error:
        raise DoctorError(f"{place.label}: {FILE} cannot be used: {error}.") from error
    return checkpoint
