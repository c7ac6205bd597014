"""`--save-recipe`: where the file may go, and what it says."""

import os
from collections.abc import Iterable
from dataclasses import dataclass

from checkpoint_doctor.core import limits
from checkpoint_doctor.core.errors import DoctorError
from checkpoint_doctor.core.text import count_text, list_text, size_text
from checkpoint_doctor.files.side_output import SideOutput
from checkpoint_doctor.repair.draft import Draft
from checkpoint_doctor.repair.recipes.from_plan import blocks_for
from checkpoint_doctor.repair.recipes.recipe import Recipe
from checkpoint_doctor.repair.recipes.write import recipe_text
from checkpoint_doctor.repair.request import Request


@dataclass(frozen=True, slots=True)
class RecipeFile:
    path: str
    force: bool

    def checked(self, checkpoints: Iterable[str] = ()) -> SideOutput:
        """Even with `force`, only a recipe that was saved earlier is replaced."""
        path = self.path
        if "://" in path or not path or (os.path.exists(path) and not os.path.isfile(path)):
            raise DoctorError(f"--save-recipe takes a file on this machine; not {path}.")
        if os.path.realpath(path) in map(os.path.realpath, checkpoints):
            raise DoctorError(f"{path} is the checkpoint. Name another file for --save-recipe.")
        if os.path.lexists(path) and not self.force:
            raise DoctorError(
                f"{path} exists already. Use --force to replace it, or name another --save-recipe."
            )
        return SideOutput.checked("--save-recipe", path, "a saved recipe", b"# Apply this with:")

    def write(self, data: bytes) -> None:
        try:
            self.checked().write(data)
        except OSError as error:
            raise DoctorError(
                f"{self.path} cannot be written: {error.strerror}. Name another --save-recipe, "
                "with --dry-run."
            ) from error


def recipe_to_save(
    path: str, draft: Draft, request: Request, leave: Iterable[str]
) -> tuple[bytes, list[str]]:
    """Return the file's content, and notes. `leave` names the rules that a replay must skip."""
    recipe = Recipe(
        blocks=tuple(blocks_for(draft)),
        plain=request.plain,
        shard_bytes=request.shard_bytes,
        leave=tuple(leave),
    )
    data = recipe_text(recipe).encode(errors="replace")
    if len(data) > limits.RECIPE_BYTES or len(recipe.rounds()) > limits.RECIPE_ROUNDS:
        raise DoctorError(
            f"{path} would be past a recipe's limits of {size_text(limits.RECIPE_BYTES)} and "
            f"{limits.RECIPE_ROUNDS} rounds. Nothing was written. Leave out --save-recipe."
        )
    count = len(recipe.blocks) + int(recipe.plain)
    notes = [f"Saved the recipe {path}, with {count_text(count, 'change')}."]
    if entries := recipe.needing_model:
        notes.append(
            "The recipe cannot be applied without --model, since "
            f"{list_text(e.key for e in entries)} would take untrained values from the model."
        )
    if any(change.incidental and change.rule for change in draft.plan.changes):
        notes.append("The recipe leaves out the repair of damage, which concerns this file alone.")
    return data, notes
