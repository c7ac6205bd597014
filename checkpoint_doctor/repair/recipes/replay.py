"""Applies a recipe to the checkpoint that is being planned, round by round."""

from collections.abc import Sequence
from dataclasses import replace

from checkpoint_doctor.core.bundle import Role
from checkpoint_doctor.core.dtypes import DTYPES
from checkpoint_doctor.core.errors import DoctorError, ReadError
from checkpoint_doctor.core.steps import Action, Repair, Step
from checkpoint_doctor.core.text import list_text, shorten
from checkpoint_doctor.core.ways import Cost
from checkpoint_doctor.formats.registry import FORMATS
from checkpoint_doctor.matching.optimizers import optimizer_state
from checkpoint_doctor.repair.casting import tensors_to_cast
from checkpoint_doctor.repair.convert import conversion
from checkpoint_doctor.repair.edits import StepError
from checkpoint_doctor.repair.extract import left_out
from checkpoint_doctor.repair.plan import PlannedChange
from checkpoint_doctor.repair.planner import Planner
from checkpoint_doctor.repair.recipes import guards
from checkpoint_doctor.repair.recipes.expand import Keys, expanded, steps_of
from checkpoint_doctor.repair.recipes.recipe import Block, Entry, LineError, Recipe

_DONE = {
    Action.DROP: "dropped",
    Action.RENAME: "renamed",
    Action.COMPUTE: "computed",
    Action.DERIVE: "added",
    Action.CAST: "cast",
    Action.LAY_OUT: "laid out anew",
    Action.EXTRACT: "extracted the weights",
    Action.RETAG: "changed the device tag",
    Action.SET_METADATA: "set metadata",
    Action.CONFIGURE: "edited the config",
}


def replay(recipe: Recipe, planner: Planner) -> None:
    run = _Replay(planner)
    try:
        for blocks in recipe.rounds():
            run.round(blocks)
            for block in blocks:
                if block.convert:
                    run.convert(block.convert)
    except LineError as error:
        raise recipe.refusal(error) from None
    if not (recipe.blocks or recipe.plain or recipe.shard_bytes):
        planner.notes.append(f"{recipe.path} holds no changes.")


class _Replay:
    def __init__(self, planner: Planner) -> None:
        self.planner = planner
        self.budget = guards.Budget(planner.checkpoint)

    def convert(self, name: str) -> None:
        """Later keys are those of the flattened checkpoint, whichever format is written."""
        planner, source = self.planner, self.planner.checkpoint.format
        steps, notes = conversion(
            planner.checkpoint,
            FORMATS[name],
            flat=planner.target.flat,
            may_drop_attributes=planner.request.extracts,
        )
        action = f"converted from {source} to {name}" if source != name else ""
        if name != planner.target.format:
            steps = [s for s in steps if s.action is Action.EXTRACT and s.sources != s.targets]
            action, notes = "took the tensors out of their nesting", []
        if steps:
            planner.add_round(PlannedChange(Repair(Cost.NOTHING, action, tuple(steps))))
            planner.key = None
        planner.notes += notes

    def round(self, blocks: Sequence[Block]) -> None:
        before, keys = self.planner.checkpoint, Keys(self.planner.checkpoint)
        filled = [(block, expanded(block, keys)) for block in blocks]
        entries = [entry for _, matches in filled for entry in matches]
        guards.refuse_twice(entries, keys)
        guards.refuse_odd_strides(entries, keys)
        self.budget.check_formulas(entries)
        changes = _merged([self.change(block, matches, keys) for block, matches in filled])
        if not changes:
            return
        try:
            untrained = self.planner.add_round(*changes)
        except ReadError:
            raise
        except DoctorError as error:
            raise LineError(_line_of(error, entries) or blocks[0].line, str(error)) from error
        self.budget.check_growth(entries, self.planner.checkpoint, untrained)
        cut = guards.left_over(entries, before, self.planner.checkpoint)
        lossless = (matches for b, matches in filled if not b.partial and b.cost < Cost.LOSS)
        if entry := next(
            (entry for matches in lossless for entry in matches if entry in cut), None
        ):
            raise LineError(
                entry.line,
                f"the slices leave out part of {cut[entry]}. Is the recipe for a model of "
                "another size? If that is meant, add `partial = true` to this change.",
            )
        used = {key for entry in entries for key in entry.sources}
        if beyond := {key: line for key, line in keys.beyond.items() if key not in used}:
            self.planner.notes.append(
                f"The recipe's numbers, as on line {min(beyond.values())}, stop short of "
                f"{list_text(beyond)}, so that change was not made there."
            )

    def change(self, block: Block, entries: list[Entry], keys: Keys) -> PlannedChange:
        entries, cost = self.checked_casts(entries, keys, block.cost)
        block = self.without_absent_configs(block)
        steps = steps_of(block, entries)
        done = dict.fromkeys(
            [
                *("replaced" if entry.replaces else _DONE[entry.action] for entry in entries),
                *(_DONE[step.action] for step in block.keyless_steps),
            ]
        )
        action = " ".join(block.does.split())[:400] or list_text(done, len(done))
        for step in steps:
            if step.action is Action.EXTRACT:
                action += self.extraction(block, step, keys)
        touched = (key for step in steps if step.action is not Action.EXTRACT for key in step.keys)
        return PlannedChange(
            Repair(cost, action, tuple(steps)), None, tuple(dict.fromkeys(touched))
        )

    def without_absent_configs(self, block: Block) -> Block:
        planner, bundle = self.planner, self.planner.checkpoint.bundle
        kept = list(block.keyless_steps)
        for step in (step for step in block.keyless_steps if step.action is Action.CONFIGURE):
            file, fields = step.argument("file"), step.argument("fields")
            part = bundle.part(file) if bundle and planner.target.is_folder else None
            if part is not None and part.role is Role.CONFIG:
                planner.notes.append(f"The recipe set {shorten(fields, 300)} in {file}.")
            else:
                kept.remove(step)
                planner.notes.append(f"Line {block.line} was not applied to {file}: there is none.")
        return replace(block, keyless_steps=tuple(kept))

    def extraction(self, block: Block, step: Step, keys: Keys) -> str:
        """Refuse to leave behind more than the grade allows, and else say what is left."""
        self.planner.key = None
        try:
            lost = left_out(self.planner.checkpoint, step)
        except DoctorError as error:
            raise LineError(block.line, str(error)) from error
        lost = [name for name in lost if name != step.argument("place")]
        groups = {keys.tensors[key].group for key in step.sources} - {None}
        weights = [k for k in lost if k in keys.tensors and keys.tensors[k].group in groups]
        if block.cost < (Cost.LOSS if weights else Cost.EXTRAS) and lost:
            grade = "loss" if weights else "extras"
            raise LineError(
                block.line,
                f"this would leave out {list_text(weights or lost)} of {keys.path}. If that is "
                f'meant, give the change `grade = "{grade}"`.',
            )
        return f", leaving out {list_text(lost, 6)}" if lost else ""

    def checked_casts(
        self, entries: list[Entry], keys: Keys, cost: Cost
    ) -> tuple[list[Entry], Cost]:
        """Check each cast again, since this file's values may overflow or round to zero."""
        planner, spared = self.planner, set[str]()
        # A forecast is planned before the values are read.
        if planner.subject.values is None:
            return entries, cost
        casts = [entry for entry in entries if entry.action is Action.CAST]
        for dtype in dict.fromkeys(entry.argument("dtype") for entry in casts):
            lines = {entry.key: entry.line for entry in casts if entry.argument("dtype") == dtype}
            tensors = [keys.tensors[key] for key in lines]
            losses, notes = tensors_to_cast(
                planner.checkpoint, tensors, DTYPES[dtype], planner.subject.values
            )
            planner.notes += notes
            state = optimizer_state(planner.checkpoint)
            spared.update(t.key for t in tensors if t in state and t.key not in losses)
            if spoiled := [key for key, loss in losses.items() if loss.overflowed]:
                if max(cost, planner.request.accepts) < Cost.LOSS:
                    raise LineError(
                        lines[spoiled[0]],
                        f"values in {list_text(spoiled)} overflow {dtype}, such as "
                        f"{losses[spoiled[0]].example}. Use a dtype with more range, or add "
                        "--unsafe.",
                    )
                planner.notes.append(f"Values in {list_text(spoiled)} overflow {dtype}.")
                cost = Cost.LOSS
        return [e for e in entries if e.action is not Action.CAST or e.key not in spared], cost


def _merged(changes: list[PlannedChange]) -> list[PlannedChange]:
    """Blocks of a round that say the same are one line of the report."""
    alike: dict[tuple[Cost, str], list[PlannedChange]] = {}
    for change in changes:
        if change.repair.steps:
            alike.setdefault((change.repair.cost, change.repair.action), []).append(change)
    return [
        PlannedChange(
            Repair(cost, action, tuple(step for change in group for step in change.repair.steps)),
            keys=tuple(dict.fromkeys(key for change in group for key in change.keys)),
        )
        for (cost, action), group in alike.items()
    ]


def _line_of(error: DoctorError, entries: Sequence[Entry]) -> int | None:
    """Return the line of the entry that makes the key of a refusal, or else reads it."""
    key = error.key if isinstance(error, StepError) else None
    making = (entry.line for entry in entries if key in entry.targets)
    return next(making, None) or next((e.line for e in entries if key in e.sources), None)
