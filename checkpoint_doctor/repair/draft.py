"""Decides what to write: the edits that were asked for, then repairs until none is left."""

from dataclasses import dataclass

from checkpoint_doctor.core.index import Checkpoint, Part, Storage
from checkpoint_doctor.core.steps import (
    REWRITE,
    Action,
    configure,
    safe,
)
from checkpoint_doctor.core.text import list_text
from checkpoint_doctor.formats.naming import format_named_by
from checkpoint_doctor.formats.registry import FORMATS
from checkpoint_doctor.repair import flags
from checkpoint_doctor.repair.configs import stating_the_dtype, without_the_quantizer
from checkpoint_doctor.repair.convert import row_major_steps
from checkpoint_doctor.repair.damage import repair_container
from checkpoint_doctor.repair.plan import Plan, PlannedChange, Stage
from checkpoint_doctor.repair.planner import Judge, Planner
from checkpoint_doctor.repair.request import Request
from checkpoint_doctor.repair.target import Target
from checkpoint_doctor.rules.interface import Diagnoses, Subject


@dataclass(frozen=True, slots=True, kw_only=True)
class Draft:
    """A plan, and the checkpoint that it leads to."""

    plan: Plan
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
    # The storages that hold values of the freshly built model.
    untrained: frozenset[Storage | None]
    # One for each round, if a recipe is to be saved.
    stages: tuple[Stage, ...] = ()


def make_draft(
    subject: Subject, diagnoses: Diagnoses, request: Request, target: Target, judge: Judge
) -> Draft:
    planner = Planner(subject, request, target, judge)
    if request.plain:
        flags.make_plain(planner)
    repair_container(planner, diagnoses)
    if request.merger is not None:
        flags.merge(planner, request.merger)
    if fields := request.config_fields:
        action = f"set {list_text(fields, 8)} in config.json"
        planner.add_requested(action, [configure("config.json", fields)])
    if request.recipe is not None:
        from checkpoint_doctor.repair.recipes.replay import replay

        replay(request.recipe, planner)
    if request.extract:
        flags.extract(planner)
    if judge.port is not None:
        flags.port(planner, judge.port)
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


def _parts_of(checkpoint: Checkpoint | None) -> tuple[Part, ...]:
    return checkpoint.bundle.parts if checkpoint and checkpoint.bundle else ()


def _draft(planner: Planner) -> Draft:
    # The subject of a merge already has the adapter's tokenizer, which the base's folder lacks.
    copied = set(_parts_of(planner.subject.checkpoint)) - set(_parts_of(planner.request.adapter))
    return Draft(
        plan=planner.plan,
        checkpoint=planner.checkpoint,
        new_parts=tuple(part for part in _parts_of(planner.checkpoint) if part not in copied),
        key=planner.key,
        notes=tuple(planner.notes),
        remaining=planner.remaining,
        losses=planner.losses,
        untrained=frozenset(planner.untrained),
        stages=tuple(planner.stages),
    )
