"""Weights that the program loads, and then initialises again."""

from checkpoint_doctor.core.facts import Facts, Reader, Words
from checkpoint_doctor.core.text import percent_text
from checkpoint_doctor.rules.interface import Rule, checked_elsewhere


class InitialisedAgain(Facts):
    """These weights had a file's values, and now have an initialiser's."""

    rules = ("reinitialized-weights",)
    # Of the model's parameters.
    loaded_share: float
    is_head: bool

    def words(self, reader: Reader) -> Words:
        return Words(
            "These were loaded, and then initialised again before any training. Still loaded: "
            f"{percent_text(self.loaded_share)} of the model's parameters.",
            "Nothing to do, if the head is meant to start afresh."
            if self.is_head
            else "Initialise the model before loading, or only the layers that are new.",
        )


RULE = Rule(
    "reinitialized-weights",
    checked_elsewhere,
    summary="The program initialises weights again after loading them",
)
