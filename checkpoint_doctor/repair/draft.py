"""Decides what to write: the edits that were asked for, then repairs until none is left."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from checkpoint_doctor.core.index import Checkpoint, Part, View
from checkpoint_doctor.core.steps import REWRITE, Action, safe
from checkpoint_doctor.formats.naming import format_named_by
from checkpoint_doctor.formats.registry import FORMATS
from checkpoint_doctor.repair import flags
from checkpoint_doctor.repair.configs import stating_the_dtype, without_the_quantizer
from checkpoint_doctor.repair.convert import row_major_steps
from checkpoint_doctor.repair.damage import repair_container
from checkpoint_doctor.repair.plan import Plan, PlannedChange
from checkpoint_doctor.repair.planner import Edit, Judge, Planner
from checkpoint_doctor.repair.request import Request
from checkpoint_doctor.repair.target import Target
from checkpoint_doctor.rules.interface import Diagnoses, Subject


@dataclass(frozen=True, slots=True, kw_only=True)
class Draft:
    """A plan, and the checkpoint that it leads to."""

    plan: Plan
    # What the first round is applied to.
    start: Checkpoint
    checkpoint: Checkpoint
    # The files beside the weights that were edited or added, and so are written, not copied.
    new_parts: tuple[Part, ...]
    # Where the weights sit in it, if the user said so.
    key: str | None
    notes: tuple[str, ...]
    # The findings that remain. Those about the container are checked on the written file.
    remaining: Diagnoses
    # Damage whose tensors were left out.
    losses: Diagnoses
    # For each round, the values that it takes from the freshly built model.
    untrained: tuple[Mapping[str, View], ...]


def make_draft(
    subject: Subject,
    diagnoses: Diagnoses,
    request: Request,
    target: Target,
    judge: Judge,
    first_edits: Sequence[Edit],
    port: Edit | None,
) -> Draft:
    planner = Planner(subject, request, target, judge)
    repair_container(planner, diagnoses)
    for edit in first_edits:
        edit(planner)
    if request.recipe is not None:
        from checkpoint_doctor.repair.recipes.replay import replay

        replay(request.recipe, planner)
    if request.extract:
        flags.extract(planner)
    if port is not None:
        port(planner)
    flags.drop_and_rename(planner)
    beside = flags.keys_beside_the_weights(planner)
    flags.convert(planner)
    if request.map_location is not None:
        flags.retag(planner, request.map_location)
    # The rules need not run again on an unchanged checkpoint, unless the suffix, which they see,
    # changes.
    same_suffix = format_named_by(target.path) == format_named_by(subject.checkpoint.path)
    planner.repair_until_settled(
        (subject, diagnoses) if same_suffix and not planner.rounds else None
    )
    # The cast comes last, so that it reaches what the repairs add, and they see exact values.
    if flags.cast_floats(planner, beside):
        planner.repair_until_settled(None)
    _update_configs(planner)
    _fit_the_output(planner)
    return _draft(planner)


def _update_configs(planner: Planner) -> None:
    """A folder's config.json must agree with weights that were cast or dequantized."""
    dtypes = {step.argument("dtype") for step in planner.plan.steps_that(Action.CAST)}
    dtypes |= {planner.request.dtype.name} if planner.request.dtype else set()
    if dtypes and planner.target.is_folder:
        for repair in list(stating_the_dtype(planner.checkpoint, dtypes)):
            planner.add_round(PlannedChange(repair, incidental=True))
    made = planner.plan.steps_that(Action.COMPUTE)
    # Dequantizing computes a weight from codes and scales. A mere cast leaves the scales.
    if planner.target.is_folder and any(len(step.sources) > 1 for step in made):
        for repair in list(without_the_quantizer(planner.subject.checkpoint, planner.checkpoint)):
            planner.add_round(PlannedChange(repair, incidental=True))


def _fit_the_output(planner: Planner) -> None:
    if planner.plan.changes or planner.target.flat:
        steps = row_major_steps(planner.checkpoint, FORMATS[planner.target.format])
        if steps:
            planner.add_round(PlannedChange(safe("", steps), incidental=True))
    if planner.target.regrouping:
        planner.add_round(PlannedChange(safe(planner.target.regrouping, [REWRITE])))


def _draft(planner: Planner) -> Draft:
    parts = planner.checkpoint.bundle.parts if planner.checkpoint.bundle else ()
    return Draft(
        plan=planner.plan,
        start=planner.start,
        checkpoint=planner.checkpoint,
        new_parts=tuple(part for part in parts if part not in planner.input_parts),
        key=planner.key,
        notes=tuple(planner.notes),
        remaining=planner.remaining,
        losses=planner.losses,
        untrained=tuple(planner.untrained),
    )
