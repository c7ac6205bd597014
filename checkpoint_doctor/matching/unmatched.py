"""The facts about keys that only one side has, and that no convention accounts for."""

from collections.abc import Iterable

from checkpoint_doctor.core.findings import Side
from checkpoint_doctor.core.text import count_text, list_text
from checkpoint_doctor.matching.depth import DepthChange, block_of
from checkpoint_doctor.matching.mismatch import Mismatch, Phrases
from checkpoint_doctor.matching.names import part_of, unwrapped
from checkpoint_doctor.matching.overlap import LayerCount

_TAKES_FRESH = "takes these, untrained, from the freshly built model"


def parts_of(names: Iterable[str]) -> tuple[str, ...]:
    """Return the numbered blocks that keys lie in, or else the model's own attributes."""
    return tuple(dict.fromkeys(block_of(unwrapped(name)) or part_of(name) for name in names))


def _quoted(parts: Iterable[str]) -> str:
    return list_text(f"`{part}`" for part in parts)


class UnmatchedKeys(Mismatch):
    """Only the side `only_in` has these tensors, which lie in `parts`."""

    rules = ("missing-key", "unexpected-key")
    only_in: Side
    count: int
    parts: tuple[str, ...]
    # Set if they lie beyond the other side's last layer.
    depth: DepthChange | None = None

    def phrases(self) -> Phrases:
        lacks = Side.FILE if self.only_in is Side.MODEL else Side.MODEL
        problem = (
            f"The {self.only_in} has {count_text(self.count, 'tensor')} that the {lacks} lacks, "
            f"in {_quoted(self.parts)}."
        )
        if self.depth:
            stack, in_file, in_model = self.depth
            problem = (
                f"The file has {count_text(in_file, 'layer')}{f' in {stack}' if stack else ''}, "
                f"and the model {in_model}."
            )
        if self.only_in is Side.MODEL:
            advice = (
                "Use a file that has them, or build the model without them. Leave them as "
                "initialised only if they are to be trained."
            )
            return Phrases(problem, self.loader.on_missing, advice, _TAKES_FRESH)
        advice = "Build the model with them, or leave them out if it is meant to lack them."
        if not self.loader.strict:
            advice = "Nothing to do, if the model is meant to lack them."
        return Phrases(problem, self.loader.on_unexpected, advice, "drops them")


class OptionalKeys(Mismatch):
    """The file lacks tensors that the model's loader is known to do without."""

    rules = ("missing-key",)
    names: tuple[str, ...]

    def phrases(self) -> Phrases:
        reasons = dict.fromkeys(filter(None, map(self.loader.why_optional, self.names)))
        return Phrases(" ".join(reasons), advice="Nothing to do.")


class LittleInCommon(Mismatch):
    """Much of the file has no place in the model, and much of the model is not in the file."""

    rules = ("missing-key", "unexpected-key")
    only_in: Side
    shares_any_tensor: bool
    file_parts: tuple[str, ...]
    model_parts: tuple[str, ...]
    file_layers: LayerCount
    model_layers: LayerCount

    def phrases(self) -> Phrases:
        held, wanted = _quoted(self.file_parts), _quoted(self.model_parts)
        advice = "Check that this is the right file for this model, and the right part of it."
        if not wanted:
            problem = f"The model has no tensors at all, and the file has {held}."
            advice = "Make the model's layers before the load."
        elif not held:
            problem, advice = "The state dict is empty.", "Look at the code that made it."
        elif not self.shares_any_tensor:
            problem = f"No key is on both sides: the file has {held}, and the model {wanted}."
        else:
            ours, theirs = self.file_layers, self.model_layers
            problem = (
                f"The model has no place for {ours.unmatched:,} of the file's {ours.total:,} "
                f"layers, and gets nothing for {theirs.unmatched:,} of its own {theirs.total:,}."
            )
        if self.only_in is Side.MODEL:
            return Phrases(problem, self.loader.on_missing, advice, _TAKES_FRESH)
        return Phrases(problem, self.loader.on_unexpected, advice, "drops these")
