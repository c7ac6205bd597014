"""The steps of one `fix`: read, diagnose, plan, write, prove."""

from contextlib import ExitStack
from dataclasses import replace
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
from checkpoint_doctor.diagnosis.prescribe import Prescription, RefusedError, prescribe
from checkpoint_doctor.diagnosis.side_files import SideFiles, covering
from checkpoint_doctor.files.place import Place, is_web
from checkpoint_doctor.formats.pickled.plain.index import made_plain
from checkpoint_doctor.model.spec import SpecKind
from checkpoint_doctor.output.destination import Destination
from checkpoint_doctor.output.write import Writer
from checkpoint_doctor.repair.request import Request
from checkpoint_doctor.repair.target import Target, target_for
from checkpoint_doctor.rules.diagnose import diagnose
from checkpoint_doctor.values.engine import Engine

if TYPE_CHECKING:
    from checkpoint_doctor.diagnosis.port import Porter
    from checkpoint_doctor.repair.recipes.save import SavedRecipe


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
) -> FileReport:
    """Only a dry run may lack a destination. `stack` removes a begun output that is not used."""
    source = needed_whole(open_checkpoint(place, model=examiner.model))
    if request.adapter is not None:
        from checkpoint_doctor.repair.merging.joining import joined

        source = joined(source, request.adapter)
    if request.plain:
        # Arrays that become tensors are read, judged and verified like any others.
        source, counts = made_plain(source)
        request = replace(request, made_plain=counts)
    target = _target(source, destination, request)
    folder = place if place.is_folder() or source.folder is None else place.parent()
    if examiner.model is not None and target.is_folder:
        from checkpoint_doctor.model.own_config import fields_to_set

        request = replace(
            request, config_fields=fields_to_set(examiner.model, source, folder.address)
        )
    expected = None if dry_run or porter else forecast(source, request, target, examiner)
    values, head_start = read_for_fix(source, expected, destination, stack, engine, progress)
    subject = (porter or examiner).subject(source, values, examiner.options.key)
    prescription = prescribe(
        examiner, subject, diagnose(subject), request, target, porter.repairs if porter else None
    )
    if isinstance(prescription, FileReport):
        raise RefusedError(prescription)
    recipe = _recipe_to_save(prescription, request, examiner, values)
    outcome = FixOutcome(
        examiner, prescription, values, progress, request.device, porter, request.cast_to
    )
    crcs = dict(values.scan.crcs)
    notes = (
        _notes_on_companions(folder, examiner, request, prescription.draft.checkpoint)
        if target.is_folder and source.folder
        else []
    )
    # Side files are copied as they are, so their faults are those of the output too.
    side_files = SideFiles(lambda _: examiner.options, True, engine.jobs, progress)
    beside = side_files.examine(folder, source) if target.is_folder and source.folder else {}
    writer = None
    if destination is not None:
        destination = (
            replace(destination, path=folder.label)
            if destination.in_place and source.folder
            else destination
        )
        if prescription.draft.plan.changes or not destination.in_place:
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
    if recipe is not None:
        recipe.write(force=request.force)
        notes += recipe.notes
    output = None if dry_run or destination is None else destination.label
    report = covering(report, beside)
    return replace(report, output=output, notes=(*report.notes, *notes))


def _target(source: Checkpoint, destination: Destination | None, request: Request) -> Target:
    out = None if destination is None or destination.in_place else destination.label
    target = target_for(source, out, request)
    # A dry run of --to without --out has no file name, so no suffix can contradict the format.
    return replace(target, path="") if destination is None and request.to else target


def _recipe_to_save(
    prescription: Prescription, request: Request, examiner: Examiner, values: Values
) -> "SavedRecipe | None":
    if request.save_recipe is None:
        return None
    from checkpoint_doctor.repair.recipes.save import recipe_to_save

    # A replay must also skip the repairs that the model or --ignore ruled out.
    draft = prescription.draft
    predicted = replace(draft.checkpoint, path="")
    found = diagnose(Examiner(examiner.options).subject(predicted, values, draft.key))
    leave = {rule for rule, own in found if own.repair and own.repair.cost is Cost.NOTHING}
    # A finding about the container stays until the file is written, although it is mended.
    mended = {own.rule for own in draft.plan.changes if set(own.repair.steps) == {REWRITE}}
    return recipe_to_save(request.save_recipe, draft, request, sorted(leave - mended))


def _notes_on_companions(
    folder: Place, examiner: Examiner, request: Request, planned: Checkpoint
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
    changed = [] if request.config_fields else changed
    dtype = settings.get("dtype") or settings.get("torch_dtype")
    changed += ["dtype"] if request.dtype and dtype != request.dtype.name else []
    note = f"config.json does not follow. Set {list_text(changed)} there, or in from_pretrained."
    return [note] if changed else []
