"""The gate: many checkpoints, findings only."""

import os
from collections.abc import Iterable, Iterator
from contextlib import ExitStack
from dataclasses import replace

from checkpoint_doctor.bundles.opening import open_checkpoint
from checkpoint_doctor.config.find import config_for
from checkpoint_doctor.config.options import ModelArguments, Names, Options, Settings, as_tuple
from checkpoint_doctor.config.settings import Config, path_matches
from checkpoint_doctor.core.errors import DoctorError, NothingChosenError, ReadError
from checkpoint_doctor.core.model import Model
from checkpoint_doctor.core.policy import Policy
from checkpoint_doctor.core.progress import Progress, silent
from checkpoint_doctor.core.results.files import FileReport, Report
from checkpoint_doctor.core.text import count_text, list_text
from checkpoint_doctor.diagnosis.discover import Discovered, Discovery, as_paths
from checkpoint_doctor.diagnosis.examine import Examiner, as_unreadable
from checkpoint_doctor.diagnosis.neighbours import Neighbours
from checkpoint_doctor.diagnosis.reading_ahead import ValuesOf, start_reading
from checkpoint_doctor.diagnosis.resuming import ONLY_FILES, is_result_of_a_run, with_advice
from checkpoint_doctor.diagnosis.side_files import SideFiles, covering, file_by_file, with_files
from checkpoint_doctor.diagnosis.summary import file_report
from checkpoint_doctor.files.credentials import label_for
from checkpoint_doctor.files.locate import PathArgument, locate
from checkpoint_doctor.formats.likeness import is_trainer_state
from checkpoint_doctor.model.opening import open_model
from checkpoint_doctor.model.spec import SpecKind, model_folder
from checkpoint_doctor.rules.diagnose import diagnose


def check(
    paths: PathArgument | Iterable[PathArgument],
    *,
    model: PathArgument | None = None,
    model_args: ModelArguments = None,
    model_timeout: float | None = None,
    python: PathArgument | None = None,
    input: Names = (),
    reference: PathArgument | None = None,
    update_reference: bool = False,
    metric: str | None = None,
    at_least: float | None = None,
    at_most: float | None = None,
    trust_remote_code: bool = False,
    key: str | None = None,
    only: Names = (),
    fast: bool = False,
    resume: bool = False,
    exclude: Names = (),
    force_exclude: bool = False,
    changed: bool = False,
    select: Names = (),
    ignore: Names = (),
    fail_on: str | None = None,
    config: PathArgument | None = None,
    trust_config: bool = False,
    isolated: bool = False,
    scheduler: str | None = None,
    jobs: int | None = None,
    progress: Progress = silent,
) -> Report:
    """Check every checkpoint in some files, folders and globs. The report lists no tensors.

    DoctorError means that the job could not be done, or that there was nothing to check.
    """
    configuration = config_for(locals())
    discovery = _discover(paths, configuration, as_tuple(exclude), force_exclude, changed)
    targets = discovery.sorted_targets()
    options = {target: _options_for(target, configuration) for target in targets}
    neighbours = Neighbours()
    for target in _accompanying([t for t in targets if options[t].resume], neighbours):
        options[target] = options[target].without_model()
    if targets:
        _check_flags(options, configuration.flags)
    by_model: dict[str, list[Discovered]] = {}
    for target in targets:
        by_model.setdefault(repr(options[target].model), []).append(target)
    reports, beside = {}, {}
    side_files = SideFiles(
        lambda p: None if discovery.excludes(p) else configuration.options_for(p, is_gate=True),
        with_values=not fast,
        jobs=jobs,
    )
    with ExitStack() as stack:
        values_of = (lambda *_: None) if fast else start_reading(targets, scheduler, jobs, stack)
        advance = stack.enter_context(progress("checking", len(targets)))
        # One model at a time, built once for all of its checkpoints.
        for group in by_model.values():
            with ExitStack() as models:
                spec = options[group[0]].model
                built = models.enter_context(open_model(spec)) if spec else None
                for target in group:
                    reports[target], beside[target] = _check_one(
                        target, options[target], built, values_of, side_files, neighbours
                    )
                    advance(1)
    advised = with_advice([reports[target] for target in targets if options[target].resume])
    files: dict[str, FileReport] = {}
    for target in targets:
        whole = advised.get(target.label, reports[target])
        for file in file_by_file(whole, beside[target], target.weights_label):
            # If a file is named as well as its folder, the folder's report on it is the fuller.
            if file.path not in files or (file.folder and not files[file.path].folder):
                files[file.path] = file
    return Report(
        command="check",
        files=tuple(files.values()),
        fail_on=configuration.fail_on,
        data_files=discovery.data_files(),
        unread_files=discovery.unread_files(),
    )


def _discover(
    paths: PathArgument | Iterable[PathArgument],
    configuration: Config,
    exclude: tuple[str, ...],
    force_exclude: bool,
    changed: bool,
) -> Discovery:
    discovery = Discovery(
        excludes=lambda path: configuration.excludes(path) or path_matches(exclude, path, "."),
        covers=lambda path: _is_covered(path, configuration),
        force_exclude=force_exclude,
        widens=True,
        resumes=lambda path: configuration.options_for(path, is_gate=True).resume,
    )
    if changed:
        from checkpoint_doctor.diagnosis.changed import affected_by

        discovery.consider(affected_by(as_paths(paths), configuration))
        return discovery
    labels = discovery.search(paths)
    if discovery.targets or discovery.data_files() or (force_exclude and discovery.excluded):
        return discovery
    where, unread = list_text(labels) or "no path", discovery.unread_files()
    if discovery.excluded:
        where += f" ({count_text(discovery.excluded, 'path')} excluded)"
    others = f" The formats of {list_text(unread)} are not read." if unread else ""
    raise DoctorError(
        f"There is no checkpoint in {where}, and checking nothing is not a pass. Check the paths; "
        f"a file of any name can be given directly.{others}"
    )


def _is_covered(path: str, configuration: Config) -> bool:
    options = configuration.options_for(path, is_gate=True)
    patterns = [pattern for patterns, _ in configuration.overrides for pattern in patterns]
    named = path_matches(patterns, path, configuration.root)
    return named or options.model is not None or options.policy != Policy()


def _options_for(target: Discovered, configuration: Config) -> Options:
    paths = (target.label, target.index_label or target.label, *map(label_for, target.parts))
    if is_trainer_state(os.path.basename(target.label)):
        return configuration.options_for(*paths, is_gate=True).without_model()
    options = configuration.options_for(*paths, is_gate=True, folder=model_folder(target.path))
    # The finished model in a run's own folder is not meant to be resumed from.
    if options.resume and is_result_of_a_run(target.path):
        return replace(options, resume=False)
    return options


def _check_flags(by_target: dict[Discovered, Options], flags: Settings) -> None:
    """Refuse, before the work, what `--input`, `--reference` and `--metric` could not do."""
    if "input" in flags and not any(options.model for options in by_target.values()):
        raise DoctorError("--input needs --model, the model to run on it.")
    # The checkpoint that each reference will record.
    recorded: dict[str, str] = {}
    for target, options in by_target.items():
        model, reference = options.model, options.reference
        if (reference is not None or options.metric) and model is None:
            flag = "--metric" if reference is None else "--reference"
            raise DoctorError(
                f"{flag} runs the model, and {target.label} is not a Hugging Face folder on this "
                "machine. Give --model, or leave it out with --exclude."
            )
        if reference is None or model is None:
            continue
        from checkpoint_doctor.model.reference import read_reference, reference_output

        if not options.inputs and model.kind in (SpecKind.FILE, SpecKind.MODULE):
            raise DoctorError(f"--reference needs --input, to run {model.label} on.")
        if not options.update_reference:
            read_reference(reference)
            continue
        first = recorded.setdefault(reference_output(reference).absolute, target.label)
        if first != target.label:
            raise DoctorError(
                f"{first} and {target.label} would both be recorded in {reference}. Name one."
            )
    if "update_reference" in flags and not recorded:
        raise DoctorError("--update-reference needs --reference, the file to record in.")
    has_metric = any(options.metric for options in by_target.values())
    if flags.keys() & {"at_least", "at_most"} and not has_metric:
        raise DoctorError("--at-least and --at-most need --metric, the function to hold to them.")


def _accompanying(targets: list[Discovered], neighbours: Neighbours) -> Iterator[Discovered]:
    """Yield the files that are not resumed from, since another of the targets stands for them."""
    labels = {label for target in targets for label in (target.label, target.index_label)}
    for target in targets:
        with locate(target.path) as place:
            if not place.is_folder():
                saved, folder = neighbours.around(place), place.parent()
                beside = (folder.child(name).label for name in saved.weights)
                if saved.only_accompanies(place.name) and not labels.isdisjoint(beside):
                    yield target


def _check_one(
    target: Discovered,
    options: Options,
    model: Model | None,
    values_of: ValuesOf,
    side_files: SideFiles,
    neighbours: Neighbours,
) -> tuple[FileReport, dict[str, FileReport | None]]:
    """Return the report on the whole checkpoint, and those on its side files."""
    examiner = Examiner(options, model)
    if model is not None:
        from checkpoint_doctor.diagnosis.arguments import with_argument_search

        examiner = with_argument_search(examiner, adopt=False)
    try:
        if target.error is not None:
            raise ReadError(target.error)
        with locate(target.path) as place:
            checkpoint = open_checkpoint(place, among_others=True, model=model)
            values = values_of(target, checkpoint)
            if options.resume:
                checkpoint = neighbours.completed(checkpoint, place)
            subject = examiner.run(examiner.subject(checkpoint, values, options.key))
            report = file_report(subject, diagnose(subject), options.selection, list_tensors=False)
            if options.resume:
                report = replace(report, notes=(*report.notes, ONLY_FILES))
            beside = side_files.examine(place, checkpoint, model)
            place.ensure_unchanged()
            if target.weights_label == target.label and place.is_folder():
                report = with_files(report, checkpoint, place)
            return covering(report, beside), beside
    except (ReadError, NothingChosenError) as error:
        checkpoint = as_unreadable(error, target.label)
        subject = Examiner(options).subject(checkpoint, None, None)
        return file_report(subject, diagnose(subject), options.selection, list_tensors=False), {}
