"""Loads a checkpoint into a live model, all or nothing."""

from dataclasses import replace

from torch import nn

from checkpoint_doctor.bundles.opening import open_checkpoint
from checkpoint_doctor.config.options import Names, Options, as_tuple
from checkpoint_doctor.core.errors import DoctorError
from checkpoint_doctor.core.facts import Facts, Reader, Words
from checkpoint_doctor.core.findings import Finding, Severity, Side
from checkpoint_doctor.core.policy import Selection
from checkpoint_doctor.core.results.files import FileReport, LoadError, Report
from checkpoint_doctor.core.text import list_text, shorten
from checkpoint_doctor.diagnosis.examine import Examiner
from checkpoint_doctor.diagnosis.outcome import with_plan
from checkpoint_doctor.diagnosis.prescribe import RefusedError, draft_for
from checkpoint_doctor.diagnosis.summary import file_report
from checkpoint_doctor.files.locate import PathArgument, locate_existing
from checkpoint_doctor.formats.torch_zip import TORCH_ZIP
from checkpoint_doctor.model.torch_side.live import LiveModel
from checkpoint_doctor.output.in_memory import state_dict_of
from checkpoint_doctor.probe.tensors import all_tensors
from checkpoint_doctor.repair.request import Request
from checkpoint_doctor.repair.target import Target
from checkpoint_doctor.rules.diagnose import as_finding, diagnose
from checkpoint_doctor.rules.interface import Diagnosis
from checkpoint_doctor.rules.registry import rule_names
from checkpoint_doctor.values.devices import engine_for
from checkpoint_doctor.values.reading import read_values

# Loading copies values into the model's own memory, so the file's layout does not matter.
_IRRELEVANT = frozenset(
    ("expanded", "non-contiguous", "oversized-storage", "needs-unsafe-load", "device-tag")
)


class RefusedByTorch(Facts):
    """`checkpoint_doctor.load` found no fault, and the model's load_state_dict raised `error`."""

    rules = ("load-failure",)
    error: str

    def words(self, reader: Reader) -> Words:
        return Words(f"torch refused the load: {self.error}")


def load(
    model: nn.Module, path: PathArgument, *, key: str | None = None, ignore: Names = ()
) -> Report:
    """Load a checkpoint's weights, after making the safe repairs in memory.

    The model's expanded tensors are healed first. If an error remains that `ignore` does not name,
    or torch refuses, the model is left untouched and LoadError carries the report.
    """
    if on_meta := [name for name, tensor in all_tensors(model).items() if tensor.is_meta]:
        raise DoctorError(
            f"{list_text(on_meta)} are on the meta device. Call model.to_empty(device=...) first."
        )
    live, engine = LiveModel(model), engine_for()
    selection = Selection(ignore=_IRRELEVANT | rule_names(as_tuple(ignore)))
    examiner = Examiner(Options(key=key, selection=selection), live)
    with locate_existing(path) as place:
        source = open_checkpoint(place)
        subject = examiner.subject(source, read_values(source, engine), key)
        request, target = Request(extract=True, map_location="cpu"), Target(format=TORCH_ZIP.name)
        try:
            draft = draft_for(examiner, subject, diagnose(subject), request, target)
        except RefusedError as refusal:
            raise LoadError(_as_report(refusal.report)) from None
        predicted = examiner.subject(draft.checkpoint, subject.values, None)
        file = with_plan(file_report(predicted, draft.remaining, selection), draft.plan)
        repairs = tuple(repair for repair in file.repairs if repair.rule is not None)
        file = replace(file, format=source.format, repairs=repairs, suppressed=0)
        if not _as_report(file).ok:
            raise LoadError(_as_report(file))
        try:
            state = state_dict_of(draft.checkpoint, engine)
            place.ensure_unchanged()
            live.load(state)
        except DoctorError:
            raise
        except Exception as error:
            raise LoadError(
                _as_report(replace(file, findings=(_refusal(error), *file.findings)))
            ) from error
    return _as_report(file)


def _as_report(file: FileReport) -> Report:
    return Report(command="load", files=(file,), fail_on="error")


def _refusal(error: Exception) -> Finding:
    facts = RefusedByTorch(error=shorten(" ".join(str(error).split()), 2000))
    return as_finding("load-failure", Diagnosis(Severity.ERROR, Side.PAIR, (), facts=facts))
