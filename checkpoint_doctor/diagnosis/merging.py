"""`fix --base`: judges the adapter, and then treats the base with the merge as its first edit."""

from contextlib import ExitStack, closing
from dataclasses import dataclass, field, replace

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
from checkpoint_doctor.core.results.files import FileReport
from checkpoint_doctor.core.steps import lossy
from checkpoint_doctor.core.text import percent_text
from checkpoint_doctor.core.values import Values
from checkpoint_doctor.core.ways import Cost
from checkpoint_doctor.diagnosis.examine import Examiner
from checkpoint_doctor.diagnosis.prescribe import RefusedError, refusal
from checkpoint_doctor.diagnosis.summary import file_report
from checkpoint_doctor.diagnosis.treat import treat
from checkpoint_doctor.files.place import Place
from checkpoint_doctor.model.adaptable import BaseWorker
from checkpoint_doctor.model.spec import ModelSpec, SpecKind
from checkpoint_doctor.output.destination import Destination
from checkpoint_doctor.repair.merging.plan import merging
from checkpoint_doctor.repair.plan import PlannedChange
from checkpoint_doctor.repair.request import Request
from checkpoint_doctor.rules.diagnose import diagnose
from checkpoint_doctor.rules.interface import Diagnoses, Subject
from checkpoint_doctor.rules.models import rounded_update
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
    subject = _sound_adapter(place, destination, examiner.options, engine)
    spec = ModelSpec(base.label, SpecKind.PRETRAINED, base.label, "", {}, trust_remote_code=False)
    worker = stack.enter_context(closing(BaseWorker(spec)))
    merger = _Merger(subject, request, worker)
    # Each of our threads multiplies matrices. Threads of BLAS inside them triple the work.
    stack.enter_context(threadpool_limits(1, "blas"))
    report = treat(
        base,
        destination,
        replace(request, adapter=subject.checkpoint, merger=merger.changes),
        dry_run=dry_run,
        examiner=examiner,
        engine=engine,
        progress=progress,
        stack=stack,
    )
    losses = file_report(subject, merger.losses, examiner.options.selection).findings
    return replace(report, path=place.label, findings=(*losses, *report.findings))


@dataclass(slots=True)
class _Merger:
    adapter: Subject
    request: Request
    worker: BaseWorker
    losses: Diagnoses = field(default_factory=list)

    def changes(
        self, joined: Checkpoint, values: Values, is_folder: bool
    ) -> tuple[list[PlannedChange], list[str]]:
        adapter, dtype = self.adapter.checkpoint, self.request.dtype
        plan = merging(joined, adapter, values, self.worker, dtype, writes_config=is_folder)
        self.worker.close()
        changes = [
            PlannedChange(plan.repairs[0], None, plan.keys),
            *map(PlannedChange, plan.repairs[1:]),
        ]
        if plan.rounding is None:
            return changes, plan.notes
        is_accepted = dtype is not None or self.request.accepts is Cost.LOSS
        rounding = plan.rounding
        self.losses = rounded_update.judge(*rounding, is_accepted=is_accepted)
        lost = f"{percent_text(rounding.share)} of the update"
        if not self.losses:
            note = f"The sums are rounded to {rounding.dtype}, as in PEFT, which loses {lost}."
            return changes, [*plan.notes, note]
        if not is_accepted:
            raise RefusedError(refusal(self.adapter, self.losses, f"it would lose {lost}"))
        return [*changes, PlannedChange(lossy(f"rounded away {lost}", ()))], plan.notes


def _sound_adapter(
    place: Place, destination: Destination | None, options: Options, engine: Engine
) -> Subject:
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
    # Faults with a safe repair do not block a merge. Damage does, even if it is ignored.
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
    return subject
