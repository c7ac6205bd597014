"""The steps of one `fix`: read, diagnose, plan, write, prove."""

from contextlib import ExitStack
from dataclasses import replace
from functools import partial
from typing import TYPE_CHECKING

from checkpoint_doctor.bundles.opening import needed_whole, open_checkpoint
from checkpoint_doctor.bundles.pretrained.models import settings_of
from checkpoint_doctor.bundles.pretrained.sizes import stated_labels
from checkpoint_doctor.core.index import Checkpoint
from checkpoint_doctor.core.progress import Progress
from checkpoint_doctor.core.results.files import FileReport
from checkpoint_doctor.core.steps import REWRITE
from checkpoint_doctor.core.text import list_text
from checkpoint_doctor.core.values import Values
from checkpoint_doctor.core.ways import Cost
from checkpoint_doctor.diagnosis.examine import Examiner
from checkpoint_doctor.diagnosis.one_pass import forecast, read_for_fix
from checkpoint_doctor.diagnosis.outcome import FixOutcome
from checkpoint_doctor.diagnosis.prescribe import prescribe
from checkpoint_doctor.diagnosis.side_files import SideFiles, covering
from checkpoint_doctor.files.place import Place, is_web
from checkpoint_doctor.formats.pickled.plain.index import made_plain
from checkpoint_doctor.model.spec import SpecKind
from checkpoint_doctor.output.destination import Destination
from checkpoint_doctor.output.write import Writer
from checkpoint_doctor.repair import flags
from checkpoint_doctor.repair.draft import Draft
from checkpoint_doctor.repair.planner import Edit
from checkpoint_doctor.repair.request import Request
from checkpoint_doctor.repair.target import Target, target_for
from checkpoint_doctor.rules.diagnose import diagnose
from checkpoint_doctor.values.engine import Engine

if TYPE_CHECKING:
    from checkpoint_doctor.diagnosis.merging import Merger
    from checkpoint_doctor.diagnosis.port import Porter
    from checkpoint_doctor.repair.recipes.save import RecipeFile


def treat(
    place: Place,
    destination: Destination | None,
    request: Request,
    *,
    dry_run: bool,
    examiner: Examiner,
    engine: Engine,
    progress: Progress,
    stack: ExitStack,
    porter: "Porter | None" = None,
    merger: "Merger | None" = None,
    recipe_file: "RecipeFile | None" = None,
) -> FileReport:
    """Only a dry run may lack a destination. `stack` removes a begun output that is not used."""
    source = needed_whole(open_checkpoint(place, model=examiner.model))
    edits: list[Edit] = []
    if merger is not None:
        source = merger.joined_to(source)
        edits.append(merger.add_to)
    if request.plain:
        # Arrays that become tensors are read, judged and verified like any others.
        source, counts = made_plain(source)
        edits.append(partial(flags.record_plain, counts))
    target = _target(source, destination, request)
    folder = place if place.is_folder() or source.folder is None else place.parent()
    config_fields = _config_fields(examiner, source, folder) if target.is_folder else {}
    if config_fields:
        edits.append(partial(flags.set_config_fields, config_fields))

    # A port or a merge is planned from the values, so nothing can be written ahead of them.
    can_start_early = not (dry_run or porter or merger)
    expected = forecast(source, request, target, examiner, edits) if can_start_early else None
    values, head_start = read_for_fix(source, expected, destination, stack, engine, progress)
    subject = (porter or examiner).subject(source, values, examiner.options.key)
    port = porter.add_to if porter else None
    prescription = prescribe(examiner, subject, diagnose(subject), request, target, edits, port)
    draft = prescription.draft
    recipe, notes = b"", list[str]()
    if recipe_file is not None:
        from checkpoint_doctor.repair.recipes.save import recipe_to_save

        leave = _repairs_not_made(draft, examiner, values)
        recipe, notes = recipe_to_save(recipe_file.path, draft, request, leave)
    side_reports = {}
    if target.is_folder and source.folder:
        notes += _notes_on_config(folder, examiner, request, draft.checkpoint, bool(config_fields))
        # Side files are copied as they are, so their faults are those of the output too.
        side_files = SideFiles(lambda _: examiner.options, True, engine.jobs, progress)
        side_reports = side_files.examine(folder, source)

    outcome = FixOutcome(
        examiner, prescription, values, progress, request.device, porter, request.cast_to
    )
    crcs = dict(values.scan.crcs)
    if destination is not None and destination.in_place and source.folder:
        destination = replace(destination, path=folder.label)
    writer = None
    if destination is not None and (draft.plan.changes or not destination.in_place):
        writer = Writer(
            place=folder,
            source=source,
            destination=destination,
            crcs=crcs,
            engine=engine,
            progress=progress,
            head_start=head_start,
            notes=notes,
        )
        writer.check(prescription.output)
    if dry_run or writer is None:
        report = outcome.foreseen()
        place.ensure_unchanged()
    else:
        report = writer.write(prescription.output, lambda staged: outcome.proved(staged, crcs))
    if recipe_file is not None:
        recipe_file.write(recipe)
    if merger is not None:
        report = merger.completed(report, examiner.options)
    output = None if dry_run or destination is None else destination.label
    report = covering(report, side_reports)
    return replace(report, output=output, notes=(*report.notes, *notes))


def _target(source: Checkpoint, destination: Destination | None, request: Request) -> Target:
    out = None if destination is None or destination.in_place else destination.label
    target = target_for(source, out, request)
    # A dry run of --to without --out has no file name, so no suffix can contradict the format.
    return replace(target, path="") if destination is None and request.to else target


def _config_fields(examiner: Examiner, source: Checkpoint, folder: Place) -> dict[str, object]:
    """Return what `--model-args` changes in the folder's own config.json."""
    if examiner.model is None:
        return {}
    from checkpoint_doctor.model.own_config import fields_to_set

    return fields_to_set(examiner.model, source, folder.address)


def _repairs_not_made(draft: Draft, examiner: Examiner, values: Values) -> list[str]:
    """Name the rules whose safe repairs the model or --ignore ruled out. A replay has neither."""
    predicted = replace(draft.checkpoint, path="")
    found = diagnose(Examiner(examiner.options).subject(predicted, values, draft.key))
    repairable = {rule for rule, d in found if d.repair and d.repair.cost is Cost.NOTHING}
    # A finding about the container stays until the file is written, although it is mended.
    mended = {change.rule for change in draft.plan.changes if set(change.repair.steps) == {REWRITE}}
    return sorted(repairable - mended)


def _notes_on_config(
    folder: Place, examiner: Examiner, request: Request, planned: Checkpoint, is_edited: bool
) -> list[str]:
    if is_web(folder.address):
        return ["Over HTTP, config.json and the other files beside the shards are not fetched."]
    if not folder.child("config.json").exists():
        return []
    spec = examiner.options.model
    wanted = dict(spec.arguments) if spec and spec.kind is SpecKind.PRETRAINED else {}
    settings = settings_of(planned.bundle.part("config.json") if planned.bundle else None)
    stated = {"num_labels": stated_labels(settings)}
    changed = [name for name, value in wanted.items() if (stated | settings).get(name) != value]
    # If the plan edits config.json, the arguments that remain are options of from_pretrained.
    changed = [] if is_edited else changed
    dtype = settings.get("dtype") or settings.get("torch_dtype")
    changed += ["dtype"] if request.dtype and dtype != request.dtype.name else []
    note = f"config.json does not follow. Set {list_text(changed)} there, or in from_pretrained."
    return [note] if changed else []
