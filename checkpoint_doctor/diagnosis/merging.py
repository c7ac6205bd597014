"""`fix --base`: judges the adapter, and makes its merge the first edit of the base."""

from collections.abc import Iterator
from contextlib import closing, contextmanager
from dataclasses import dataclass, field, replace

from threadpoolctl import threadpool_limits

from checkpoint_doctor.bundles.adapters.config import FILE, ConfigError
from checkpoint_doctor.bundles.adapters.contents import adapter_in
from checkpoint_doctor.bundles.opening import open_checkpoint
from checkpoint_doctor.config.options import Options
from checkpoint_doctor.core.errors import DoctorError
from checkpoint_doctor.core.findings import Severity
from checkpoint_doctor.core.index import Checkpoint
from checkpoint_doctor.core.policy import Policy
from checkpoint_doctor.core.results.files import FileReport
from checkpoint_doctor.core.steps import lossy
from checkpoint_doctor.core.text import percent_text
from checkpoint_doctor.core.ways import Cost
from checkpoint_doctor.diagnosis.examine import Examiner
from checkpoint_doctor.diagnosis.prescribe import RefusedError
from checkpoint_doctor.diagnosis.summary import file_report
from checkpoint_doctor.files.place import Place
from checkpoint_doctor.model.adaptable import BaseWorker
from checkpoint_doctor.model.spec import ModelSpec, SpecKind
from checkpoint_doctor.output.destination import Destination
from checkpoint_doctor.repair.merging.joining import joined
from checkpoint_doctor.repair.merging.plan import plan_merge
from checkpoint_doctor.repair.plan import PlannedChange
from checkpoint_doctor.repair.planner import Planner
from checkpoint_doctor.rules.diagnose import diagnose
from checkpoint_doctor.rules.interface import Diagnoses, Subject
from checkpoint_doctor.rules.models import rounded_update
from checkpoint_doctor.values.engine import Engine
from checkpoint_doctor.values.reading import read_values


@contextmanager
def open_merger(
    base: Place, adapter: Place, destination: Destination | None, options: Options, engine: Engine
) -> Iterator["Merger"]:
    if destination is not None:
        destination.check(base.address)
    subject = _sound_adapter(adapter, destination, options, engine)
    spec = ModelSpec(base.label, SpecKind.PRETRAINED, base.label, "", {}, trust_remote_code=False)
    # Each of our threads multiplies matrices. Threads of BLAS inside them triple the work.
    with closing(BaseWorker(spec)) as worker, threadpool_limits(1, "blas"):
        yield Merger(subject, adapter.label, worker)


@dataclass(slots=True)
class Merger:
    adapter: Subject
    label: str
    worker: BaseWorker
    _rounding_findings: Diagnoses = field(default_factory=list)

    def joined_to(self, base: Checkpoint) -> Checkpoint:
        return joined(base, self.adapter.checkpoint)

    def add_to(self, planner: Planner) -> None:
        """The planner's checkpoint must be the joined one."""
        adapter, request, values = self.adapter.checkpoint, planner.request, planner.subject.values
        assert values is not None and adapter.bundle is not None
        merge = plan_merge(
            planner.checkpoint,
            adapter,
            values,
            self.worker,
            request.dtype,
            writes_config=planner.target.is_folder,
        )
        self.worker.close()
        weights, *configs = merge.repairs
        changes = [PlannedChange(weights, None, merge.keys), *map(PlannedChange, configs)]
        planner.notes += merge.notes
        if rounding := merge.rounding:
            is_accepted = request.dtype is not None or request.accepts is Cost.LOSS
            self._rounding_findings = rounded_update.judge(*rounding, is_accepted=is_accepted)
            lost = f"{percent_text(rounding.share)} of the update"
            if not self._rounding_findings:
                planner.notes.append(
                    f"The sums are rounded to {rounding.dtype}, as in PEFT, which loses {lost}."
                )
            elif is_accepted:
                changes.append(PlannedChange(lossy(f"rounded away {lost}", ())))
            else:
                raise RefusedError(self.adapter, self._rounding_findings, f"it would lose {lost}")
        planner.add_round(*changes)
        # The adapter's tokenizer is not in the base's folder, so it must be written.
        planner.input_parts -= set(adapter.bundle.parts)

    def completed(self, report: FileReport, options: Options) -> FileReport:
        """Name the adapter as the input, and add what rounding lost."""
        findings = file_report(self.adapter, self._rounding_findings, options.selection).findings
        return replace(report, path=self.label, findings=(*findings, *report.findings))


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
        raise RefusedError(subject, faults, "the adapter is faulty")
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
