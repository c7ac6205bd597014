"""What goes with a model's weights, and differs from what they were trained with."""

from checkpoint_doctor.core.facts import Reader, Words
from checkpoint_doctor.rules.interface import Rule, checked_elsewhere
from checkpoint_doctor.rules.program.witnessed import Witnessed


class CompanionDiffers(Witnessed):
    """`what` has another value in the running program than in the model's own folder."""

    rules = ("other-companion",)
    what: str
    saved: str
    used: str

    def words(self, reader: Reader) -> Words:
        return Words(
            f"In the program, {self.what} is {self.used}. It was saved with these weights as "
            f"{self.saved}.",
            "Use the configs and the tokenizer of the model's own folder.",
        )


class LearnsAtEvaluation(Witnessed):
    """A `normaliser` of the model's inputs began almost empty, and learnt during predictions."""

    rules = ("other-companion",)
    normaliser: str
    count_before: int
    count_after: int

    def words(self, reader: Reader) -> Words:
        return Words(
            f"A {self.normaliser} for the model's inputs had a count of {self.count_before} at "
            f"the model's first call, and {self.count_after} at the end. It does not have the "
            "statistics of a training.",
            "Save its statistics with the weights, and restore and freeze them to evaluate.",
        )


RULE = Rule(
    "other-companion",
    checked_elsewhere,
    summary="Labels, vocabulary or statistics differ from those of the weights",
)
