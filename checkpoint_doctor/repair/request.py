"""The changes that the user asked `fix` for. `Options` says how to judge, `Destination` where."""

from dataclasses import dataclass

from checkpoint_doctor.core.dtypes import DTYPES, DType
from checkpoint_doctor.core.steps import Action
from checkpoint_doctor.core.ways import Cost
from checkpoint_doctor.repair.recipes.recipe import Recipe


@dataclass(frozen=True, slots=True, kw_only=True)
class Request:
    # The highest cost of a repair to make. `--unsafe` accepts a loss.
    accepts: Cost = Cost.NOTHING
    salvage: bool = False
    plain: bool = False
    extract: bool = False
    # The name of the output's format, if it was named.
    to: str | None = None
    dtype: DType | None = None
    renames: tuple[tuple[str, str], ...] = ()
    drops: tuple[str, ...] = ()
    map_location: str | None = None
    # Where models run.
    device: str = "cpu"
    shard_bytes: int | None = None
    recipe: Recipe | None = None

    @property
    def cast_to(self) -> DType | None:
        """The dtype that was asked for: by `--dtype`, or else last in the recipe."""
        entries = self.recipe.entries if self.recipe else ()
        casts = [entry.argument("dtype") for entry in entries if entry.action is Action.CAST]
        return self.dtype or (DTYPES[casts[-1]] if casts else None)

    @property
    def extracts(self) -> bool:
        return self.extract or (self.recipe is not None and self.recipe.extracts)
