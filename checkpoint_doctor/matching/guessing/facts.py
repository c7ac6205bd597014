"""The facts about keys that look like the model's under other names, or in another arrangement."""

from checkpoint_doctor.core.findings import Side
from checkpoint_doctor.core.text import list_text
from checkpoint_doctor.matching.mismatch import Mismatch, Phrases
from checkpoint_doctor.matching.shapes import squares_text


class LooksRearranged(Mismatch):
    """By shape, name and order, the file's tensors become the model's through these `changes`."""

    rules = ("renamed-keys", "missing-key")
    # renamed, fused, split, stacked, unstacked, transposed or permuted.
    changes: tuple[str, ...]
    # The file's keys and the model's. Several are written as `attn.{q,k,v}.weight`.
    examples: tuple[tuple[str, str], ...]
    count: int
    # Square weights that fit, among layers of their kind whose axes are in another order.
    square_keys: tuple[str, ...]

    @property
    def examples_text(self) -> str:
        shown = [f"{old} -> {new}" for old, new in self.examples]
        more = self.count - len(shown)
        return list_text([*shown, f"{more:,} more"] if more else shown)

    def phrases(self) -> Phrases:
        cause = f"These look like the model's values, once {list_text(self.changes, 7)}"
        repair = "applies that. `fix --from-model OLD` proves it, by running both models"
        if self.changes == ("renamed",):
            cause, repair = "These look renamed", "applies that; or name each with --rename OLD=NEW"
        return Phrases(
            f"{cause}, going by shape, name and order: {self.examples_text}."
            + squares_text(self.square_keys),
            self.loader.on_renamed,
            "That holds only if the two versions of the model compute the same.",
            repair,
        )


class FurtherModule(Mismatch):
    """One side wraps these layers in a module, which the other has only around others like them."""

    rules = ("renamed-keys",)
    only_in: Side
    example: str

    def phrases(self) -> Phrases:
        return Phrases(
            f"The {self.only_in} has a further module around these layers ({self.example}), which "
            "the other side has only around others of their kind.",
            self.loader.on_renamed,
            "Build the model with that module in the same blocks as the file has it. A rename "
            "would load, and would not do what the module does.",
        )


class AmbiguousKeys(Mismatch):
    """The file's `keys` fit the model's `names` in more than one way."""

    rules = ("missing-key",)
    keys: tuple[str, ...]
    names: tuple[str, ...]

    def phrases(self) -> Phrases:
        return Phrases(
            "The file has the sizes that the model lacks, under other names, but it is ambiguous "
            f"which values go where: {list_text(self.keys)} could be {list_text(self.names)} in "
            "more than one way.",
            self.loader.on_renamed,
            "`fix --from-model OLD` works it out by running both models. Or say which is which "
            "with `fix --rename OLD=NEW`, and leave out the rest with --drop.",
        )
