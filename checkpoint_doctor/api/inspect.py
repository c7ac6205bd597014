"""One checkpoint in depth."""

from contextlib import ExitStack
from dataclasses import replace
from typing import TYPE_CHECKING

from checkpoint_doctor.bundles.opening import open_checkpoint
from checkpoint_doctor.config.find import config_for
from checkpoint_doctor.config.options import ModelArguments, Names
from checkpoint_doctor.core.errors import DoctorError
from checkpoint_doctor.core.garbage import collector_paused
from checkpoint_doctor.core.index import Checkpoint, Form
from checkpoint_doctor.core.progress import Progress, silent
from checkpoint_doctor.core.results.files import FileReport, Report
from checkpoint_doctor.core.values import Scan
from checkpoint_doctor.diagnosis.advice import Adviser
from checkpoint_doctor.diagnosis.examine import Examiner
from checkpoint_doctor.diagnosis.side_files import SideFiles, covering
from checkpoint_doctor.diagnosis.summary import file_report
from checkpoint_doctor.files.locate import PathArgument, locate_existing, path_text
from checkpoint_doctor.files.place import Place
from checkpoint_doctor.model.opening import open_model
from checkpoint_doctor.rules.diagnose import diagnose
from checkpoint_doctor.rules.interface import Subject

if TYPE_CHECKING:
    from checkpoint_doctor.files.side_output import SideOutput


def inspect(
    path: PathArgument,
    *,
    model: PathArgument | None = None,
    model_args: ModelArguments = None,
    model_timeout: float | None = None,
    python: PathArgument | None = None,
    input: Names = (),
    trust_remote_code: bool = False,
    key: str | None = None,
    only: Names = (),
    fast: bool = False,
    resume: bool = False,
    stats: bool = False,
    patch: PathArgument | None = None,
    select: Names = (),
    ignore: Names = (),
    fail_on: str | None = None,
    config: PathArgument | None = None,
    isolated: bool = False,
    jobs: int | None = None,
    progress: Progress = silent,
) -> Report:
    """List a checkpoint's tensors and say what is wrong with it, alone or against a model.

    A damaged file gives a report. DoctorError means that the job could not be done.
    """
    if fast and stats:
        raise DoctorError("--stats needs the values, which --fast does not read. Leave one out.")
    configuration = config_for(locals())
    output = None
    if patch is not None:
        from checkpoint_doctor.patching.diff import patch_file

        output = patch_file(patch)
    with ExitStack() as stack, collector_paused():
        place = stack.enter_context(locate_existing(path))
        options = configuration.options_for(place.label)
        if output is not None and options.model is None:
            raise DoctorError("--patch changes the model's source, so it needs --model.")
        examiner = Examiner(
            options, stack.enter_context(open_model(options.model)) if options.model else None
        )
        if options.model:
            from checkpoint_doctor.diagnosis.arguments import with_argument_search

            examiner = with_argument_search(examiner, progress)
        side_files = SideFiles(configuration.options_for, not fast, jobs, progress)
        is_printable = place.label == path_text(path)

        def judge(place: Place, checkpoint: Checkpoint) -> FileReport:
            values = None
            if not fast and checkpoint.storages:
                from checkpoint_doctor.values.devices import engine_for
                from checkpoint_doctor.values.reading import read_values

                chosen = (
                    examiner.subject(checkpoint, None, options.key).tensors
                    if options.only
                    else None
                )
                values = read_values(checkpoint, engine_for(jobs=jobs), progress, tensors=chosen)
            subject = examiner.run(examiner.subject(checkpoint, values, options.key))
            diagnoses = diagnose(subject)
            report = file_report(subject, diagnoses, options.selection)
            report = covering(report, side_files.examine(place, checkpoint, examiner.model))
            # A URL's credentials are never printed, and a command without them would fail.
            if report.findings and is_printable:
                adviser = Adviser(
                    examiner, subject, diagnoses, configuration.repeated, report.weight_places
                )
                report = replace(report, next=adviser.next_command())
            if stats and values is not None:
                _add_statistics(report, subject, jobs, progress)
            if output is not None:
                report = _with_patch(report, subject, output)
            place.ensure_unchanged()
            return report

        if options.resume:
            from checkpoint_doctor.diagnosis.resuming import judge_run

            report = judge_run(place, examiner.model, judge)
        else:
            report = judge(place, open_checkpoint(place, model=examiner.model))
    return Report(command="inspect", files=(report,), fail_on=configuration.fail_on)


def _with_patch(report: FileReport, subject: Subject, output: "SideOutput") -> FileReport:
    from checkpoint_doctor.patching.cures import cures_for_model
    from checkpoint_doctor.patching.diff import write_patch

    model = subject.fit.model if subject.fit else None
    cures = [
        c for f in report.findings if model for c in cures_for_model(f.rule, f.locations, model)
    ]
    return replace(report, notes=(*report.notes, *write_patch(output, cures)))


def _add_statistics(
    report: FileReport, subject: Subject, jobs: int | None, progress: Progress
) -> None:
    from checkpoint_doctor.diagnosis.interleaved import contiguous_copies
    from checkpoint_doctor.values.devices import engine_for
    from checkpoint_doctor.values.probe import Probe
    from checkpoint_doctor.values.statistics import statistics_of_all

    views = [t.view for t in subject.summaries if t.form is Form.DENSE]
    engine = engine_for(jobs=jobs)
    read_as = dict(zip(views, views, strict=True)) | contiguous_copies(views, Probe(Scan(), engine))
    found = statistics_of_all(list(read_as.values()), engine, progress)
    for tensor, info in zip(subject.tensors, report.tensors, strict=True):
        info.statistics = found.get(read_as.get(tensor.view, tensor.view))
