"""The facts about tensors that have another shape than the model's."""

from collections.abc import Iterable, Sequence
from enum import StrEnum, auto
from typing import NamedTuple

from checkpoint_doctor.core.keys import layer_path
from checkpoint_doctor.core.layout import Dims
from checkpoint_doctor.core.model import ModelIndex, ModelTensor
from checkpoint_doctor.core.text import dims_text, list_text
from checkpoint_doctor.matching.claims import Pair
from checkpoint_doctor.matching.known_names import POSITION_TABLES
from checkpoint_doctor.matching.mismatch import Mismatch, Phrases

SIZE_SYMPTOM = 'Loading fails with "size mismatch".'
_MOST_EXAMPLES = 3
_USE_THE_FILES = "Build the model with the file's sizes, or use the matching checkpoint."


class Shapes(NamedTuple):
    name: str
    in_file: Dims
    in_model: Dims

    @property
    def text(self) -> str:
        return (
            f"{self.name} is {dims_text(self.in_file)} in the file and "
            f"{dims_text(self.in_model)} in the model"
        )


class SizeChange(NamedTuple):
    in_file: int
    in_model: int
    is_kernel: bool = False


class ShapeDifference(StrEnum):
    SIZES = auto()
    # A table or a head has more or fewer rows, and nothing else differs.
    ROWS = auto()
    GRID = auto()
    ONES = auto()
    # torch lets [1] into [].
    ONE_FOR_A_SCALAR = auto()
    MERGED_AXES = auto()
    TRANSPOSED = auto()
    PERMUTED = auto()
    EMPTY_BUFFER = auto()


class OtherShapes(Mismatch):
    """Tensors have other shapes than the model's. `sizes` are the lengths that differ."""

    rules = ("shape-mismatch",)
    difference: ShapeDifference
    examples: tuple[Shapes, ...] = ()
    sizes: tuple[SizeChange, ...] = ()
    # Square weights that fit, among layers of their kind whose axes are in another order.
    square_keys: tuple[str, ...] = ()

    def phrases(self) -> Phrases:
        problem, advice, repair = self._about_the_difference()
        examples = "; ".join(example.text for example in self.examples)
        problem = f"{problem}: {examples}." if examples else f"{problem}."
        outcome = SIZE_SYMPTOM
        if self.difference is ShapeDifference.ONE_FOR_A_SCALAR:
            outcome = "torch accepts this one case."
        return Phrases(problem + squares_text(self.square_keys), outcome, advice, repair)

    def _about_the_difference(self) -> tuple[str, str, str]:
        sizes = list_text(
            f"{'kernel size ' if is_kernel else ''}{in_file} against {in_model}"
            for in_file, in_model, is_kernel in self.sizes
        )
        differ = f"Sizes differ ({sizes})" if sizes else "The shapes differ"
        compare = "Compare the model's outputs afterwards"
        match self.difference:
            case ShapeDifference.SIZES:
                keeps = "keeps what fits, and takes these untrained from the model"
                return differ, _USE_THE_FILES, keeps
            case ShapeDifference.ROWS:
                held, wanted, _ = self.sizes[0]
                rest = "takes the rest untrained from the model" if wanted > held else "no others"
                keeps = f"keeps the first {min(held, wanted):,} rows, and {rest}"
                return differ, _USE_THE_FILES, f"{keeps}. They must still mean the same"
            case ShapeDifference.GRID:
                return differ, _USE_THE_FILES, "resamples the table as a grid of positions"
            case ShapeDifference.ONES | ShapeDifference.ONE_FOR_A_SCALAR:
                problem = "The shapes differ only in dimensions of size 1"
                return problem, "", "reshapes them; no value changes"
            case ShapeDifference.MERGED_AXES:
                problem = "Both sides have equally many values, and one has merged some axes"
                return problem, "", f"reshapes them. {compare}"
            case ShapeDifference.TRANSPOSED:
                return "The shapes are transposed", "", f"transposes them all. {compare}"
            case ShapeDifference.PERMUTED:
                return "The axes are in another order", "", f"permutes them all. {compare}"
            case ShapeDifference.EMPTY_BUFFER:
                advice = (
                    "Before the load, give each the file's size: "
                    "`model.get_buffer(key).resize_(state[key].shape)`"
                )
                return "These buffers are empty in the model", advice, ""


def squares_text(keys: Sequence[str]) -> str:
    if not keys:
        return ""
    return f" Square weights of the same kind ({list_text(keys)}) load whichever way they lie."


def shapes_of(pair: Pair) -> Shapes:
    return Shapes(pair.tensor.name, pair.tensor.view.shape, pair.wanted.shape or ())


def size_changes(pair: Pair) -> dict[int, SizeChange]:
    """Return the sizes that differ, by axis. There are none if the ranks differ."""
    _, held, wanted = shapes_of(pair)
    axes = enumerate(zip(held, wanted, strict=True)) if len(held) == len(wanted) else ()
    return {
        axis: SizeChange(ours, theirs, axis >= 2 and is_kernel(pair.wanted))
        for axis, (ours, theirs) in axes
        if ours != theirs
    }


def other_sizes(pairs: Sequence[Pair], difference: ShapeDifference) -> OtherShapes:
    """The examples are the first tensor with each change of size."""
    firsts: dict[SizeChange, Pair] = {}
    for pair in pairs:
        for change in size_changes(pair).values():
            firsts.setdefault(change, pair)
    examples = tuple(map(shapes_of, dict.fromkeys([pairs[0], *firsts.values()])))
    return OtherShapes(
        difference=difference, examples=examples[:_MOST_EXAMPLES], sizes=tuple(firsts)
    )


def resized_layers(misfits: Iterable[Pair]) -> set[str]:
    """Return the layers whose bias differs too: their sizes changed, not their axes."""
    return {layer_path(p.wanted.name) for p in misfits if len(p.tensor.view.shape) == 1}


def is_kernel(wanted: ModelTensor) -> bool:
    return "Conv" in wanted.owner or (
        wanted.name.endswith("weight") and len(wanted.shape or ()) > 3
    )


def patch_layer_for(table: ModelTensor, model: ModelIndex) -> ModelTensor | None:
    """Return the layer beside a table of positions that cuts images into tokens of its width."""
    name = table.name.removesuffix(".weight")
    # With a module of its own, the table may be a level deeper than that layer.
    scope = layer_path(name[: name.rfind(".")] if POSITION_TABLES.has(layer_path(name)) else name)
    for other in model.tensors.values():
        shape = other.shape or ()
        cuts = len(shape) == 4 or (len(shape) == 2 and "patch" in other.name.removeprefix(scope))
        beside = other is not table and other.name.startswith(scope)
        if cuts and beside and other.parameter and shape[:1] == (table.shape or ())[-1:]:
            return other
    return None
