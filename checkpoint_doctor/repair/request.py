"""What the user asked `fix` for, besides where to write."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field

from checkpoint_doctor.core.dtypes import DTYPES, DType
from checkpoint_doctor.core.index import Checkpoint
from checkpoint_doctor.core.steps import Action
from checkpoint_doctor.core.values import Values
from checkpoint_doctor.core.ways import Cost
from checkpoint_doctor.repair.plan import PlannedChange
from checkpoint_doctor.repair.recipes.recipe import Recipe

# Given a base joined with its adapter, and whether a folder is written: the merge, and notes.
Merger = Callable[[Checkpoint, Values, bool], tuple[list[PlannedChange], list[str]]]


@dataclass(frozen=True, slots=True, kw_only=True)
class Request:
    # The highest cost of a repair to make. `--unsafe` accepts a loss.
    accepts: Cost = Cost.NOTHING
    salvage: bool = False
    plain: bool = False
    # With `plain`: how many objects of each kind were turned into data as the input was opened.
    made_plain: Mapping[str, int] = field(default_factory=dict)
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
    save_recipe: str | None = None
    force: bool = False
    # To be merged into the input, which is then its base.
    adapter: Checkpoint | None = None
    merger: Merger | None = None
    # What `--model-args` changes in a folder's own config.json.
    config_fields: Mapping[str, object] = field(default_factory=dict)

    @property
    def cast_to(self) -> DType | None:
        """The dtype that was asked for: by `--dtype`, or else last in the recipe."""
        blocks = self.recipe.blocks if self.recipe else ()
        casts = [entry.value for b in blocks for entry in b.entries if entry.action is Action.CAST]
        return self.dtype or (DTYPES[casts[-1]] if casts else None)

    @property
    def extracts(self) -> bool:
        return self.extract or (self.recipe is not None and self.recipe.extracts)
