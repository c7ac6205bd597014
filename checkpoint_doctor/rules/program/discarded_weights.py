"""Weights that are loaded into one instance of a model, while another instance runs."""

from checkpoint_doctor.core.facts import Facts, Reader, Words
from checkpoint_doctor.rules.interface import Rule, checked_elsewhere


class Discarded(Facts):
    """A file went into a model that was freed before it ran, and `model` runs as initialised."""

    rules = ("discarded-weights",)
    model: str

    def words(self, reader: Reader) -> Words:
        return Words(
            f"The weights were loaded into a model that was freed before it ran. The {self.model} "
            "that runs is as initialised.",
            "Keep what the loader returns, as in `model = Model.from_pretrained(path)`.",
        )


RULE = Rule(
    "discarded-weights",
    checked_elsewhere,
    summary="The program loads one instance of its model, and runs another",
)
