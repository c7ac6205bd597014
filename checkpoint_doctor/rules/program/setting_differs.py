"""A setting that no shape shows, and that changes what a loaded model computes."""

from checkpoint_doctor.core.facts import Facts, Reader, Words
from checkpoint_doctor.core.text import percent_text
from checkpoint_doctor.rules.interface import Rule, checked_elsewhere


class DiffersFromRecord(Facts):
    """With the `change` that `source` has for these weights, the same input gave other outputs."""

    rules = ("setting-differs",)
    change: str
    source: str
    relative_change: float

    def words(self, reader: Reader) -> Words:
        return Words(
            f"{self.source} has another setting for these weights ({self.change}). With it, the "
            f"outputs for the same input change by about {percent_text(self.relative_change)}."
        )


class BetterFigure(Facts):
    """With this `change`, and the same weights, the figure that was named improved."""

    rules = ("setting-differs",)
    change: str
    before: float
    after: float

    def words(self, reader: Reader) -> Words:
        return Words(
            f"The figure is {self.before:g}. With one change ({self.change}), and the same "
            f"weights, it is {self.after:g}."
        )


RULE = Rule(
    "setting-differs",
    checked_elsewhere,
    summary="The model runs with another setting than its weights were trained with",
)
