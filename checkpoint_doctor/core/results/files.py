"""The report on checkpoints, which most commands return."""

from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import Any

from checkpoint_doctor.core.display import Displayed, Row
from checkpoint_doctor.core.errors import DoctorError
from checkpoint_doctor.core.findings import Finding, Safety, reaches
from checkpoint_doctor.core.text import count_text, list_text, printable


@dataclass(frozen=True, slots=True, kw_only=True)
class Statistics:
    """Of a tensor's finite values. The histogram's bins divide minimum to maximum evenly."""

    minimum: float
    maximum: float
    mean: float
    deviation: float
    zero_share: float
    histogram: tuple[int, ...]


@dataclass(frozen=True, slots=True, kw_only=True)
class ModelTensorInfo:
    """A tensor as the model defines it. A lazy module's has no shape yet."""

    key: str
    dtype: str
    shape: tuple[int, ...] | None
    stride: tuple[int, ...] | None
    contiguous: bool


@dataclass(slots=True, kw_only=True)
class TensorInfo:
    """A tensor as the file holds it. Strides count elements; sparse and nested have none."""

    key: str
    dtype: str
    shape: tuple[int, ...]
    stride: tuple[int, ...] | None
    contiguous: bool
    size_bytes: int
    form: str
    device: str
    # The first key that is the same view, if this is not the first.
    tied_to: str | None = None
    model: ModelTensorInfo | None = None
    statistics: Statistics | None = None


@dataclass(frozen=True, slots=True, kw_only=True)
class StepInfo:
    """One step of `fix`. The keys of a round are as the rounds before it left them."""

    action: str
    sources: tuple[str, ...]
    targets: tuple[str, ...]
    # How each target is computed, if it is.
    formulas: tuple[str, ...]
    arguments: dict[str, Any]
    round: int
    rule: str | None


@dataclass(frozen=True, slots=True, kw_only=True)
class AppliedRepair:
    """One thing that `fix` did. `rule` is None for an edit that was asked for."""

    rule: str | None
    safety: Safety
    action: str
    keys: tuple[str, ...]
    # `safe`; a `guess`, which keeps every trained value; or a `loss`.
    grade: str = field(default="safe", compare=False)
    steps: tuple[StepInfo, ...] = field(default=(), compare=False)


@dataclass(frozen=True, slots=True, kw_only=True)
class OptimizerInfo:
    """An optimizer's state. `kind` is None where its settings are not those of a known one."""

    path: str
    kind: str | None
    parameter_count: int


@dataclass(frozen=True, slots=True, kw_only=True, repr=False)
class FileReport(Displayed):
    """One checkpoint. After `fix`, the tensors and findings are those of the output."""

    path: str
    format: str
    size_bytes: int = 0
    tensor_count: int = 0
    # Elements of the tensors, with ties counted once and optimizer state left out.
    parameter_count: int = 0
    tensors: tuple[TensorInfo, ...] = ()
    findings: tuple[Finding, ...] = ()
    # How many findings were ignored, wholly or for some keys.
    suppressed: int = 0
    values_read: bool = False
    # Whether it is only part of a checkpoint, such as one shard or one rank's file.
    is_piece: bool = False
    # What was not examined, and what else is worth saying.
    notes: tuple[str, ...] = ()
    extras: dict[str, str] = field(default_factory=dict)
    metadata: dict[str, str] = field(default_factory=dict)
    model: str | None = None
    # Arguments found for the model: it was built with them, or a finding proposes them.
    model_args: dict[str, Any] | None = None
    model_only: tuple[ModelTensorInfo, ...] = ()
    # Where the weights could be in several places: each, for `key`, the likeliest first.
    weight_places: tuple[str, ...] = ()
    # The keys of the listed tensors that are an optimizer's state.
    optimizer_keys: tuple[str, ...] = ()
    repairs: tuple[AppliedRepair, ...] = ()
    # Where `fix` wrote; None after a dry run or a refusal.
    output: str | None = None
    # Every step of `fix`, in order.
    steps: tuple[StepInfo, ...] = ()
    # Whether the weights load into the model and are right there. None if that was not examined.
    fits: bool | None = None
    # After `fix` with a model: the share of its parameters that do not come from the input.
    untrained_share: float | None = None
    # After `inspect` or `run`: the words of a command that helps, and keeps every trained value.
    next: tuple[str, ...] | None = None
    optimizers: tuple[OptimizerInfo, ...] = ()
    # The files beside a folder's weights that the findings cover as well.
    side_files: tuple[str, ...] = ()
    # With `resume`, in a run of several checkpoints: the newest that training can go on from.
    resume_from: str | None = None
    # After `check`: the folder that was judged as one checkpoint, if it is listed file by file.
    folder: str | None = None

    def _summary(self) -> tuple[str, Iterable[Row]]:
        counts = count_text(self.tensor_count, "tensor"), count_text(len(self.findings), "finding")
        return f"{self.path}, {', '.join(counts)}", self._rows()

    def _rows(self) -> list[Row]:
        rows: list[Row] = [(self.path, f.severity, f.rule, f.message) for f in self.findings]
        return rows + [(self.path, "repair", done.rule or "", done.action) for done in self.repairs]


@dataclass(frozen=True, slots=True, kw_only=True, repr=False)
class Report(Displayed):
    """The result of `inspect`, `fix`, `check` or `run`."""

    command: str
    files: tuple[FileReport, ...]
    fail_on: str = "warning"
    # NumPy files that `check` found in a folder and did not judge, since they are not weights.
    data_files: tuple[str, ...] = ()
    # After `run`: the program's own exit status, or minus the signal that ended it.
    program_status: int | None = None
    # Weights that `check` found in a format that it does not read, such as ONNX.
    unread_files: tuple[str, ...] = ()

    @property
    def findings(self) -> tuple[Finding, ...]:
        return tuple(finding for file in self.files for finding in file.findings)

    @property
    def ok(self) -> bool:
        """Whether no finding reaches `fail_on`."""
        return not any(reaches(finding.severity, self.fail_on) for finding in self.findings)

    @property
    def exit_status(self) -> int:
        status = self.program_status or 0
        return 128 - status if status < 0 else status or (0 if self.ok else 1)

    def _summary(self) -> tuple[str, Iterable[Row]]:
        counts = count_text(len(self.files), "file"), count_text(len(self.findings), "finding")
        title = f"{self.command}, {'ok' if self.ok else 'not ok'}, {', '.join(counts)}"
        return title, (row for file in self.files for row in file._rows())


class LoadError(DoctorError):
    """`load` would not give the right weights, so the model was left as it was."""

    def __init__(self, report: Report) -> None:
        lines = [f"{report.files[0].path} cannot be loaded. The model is unchanged."]
        lines += [
            f"{finding.rule} [{list_text(finding.keys, 20)}]: {finding.message} {finding.hint}"
            for finding in report.findings
            if reaches(finding.severity, report.fail_on)
        ]
        super().__init__("\n".join(map(printable, lines)))
        self.report = report

    def __reduce__(self) -> tuple[type, tuple[Report]]:
        return type(self), (self.report,)
