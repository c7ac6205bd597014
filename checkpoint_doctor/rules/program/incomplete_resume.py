"""Training that goes on without some of its state, or on other weights."""

from checkpoint_doctor.core.facts import Reader, Words
from checkpoint_doctor.core.findings import Severity
from checkpoint_doctor.rules.interface import Rule, checked_elsewhere
from checkpoint_doctor.rules.program.witnessed import Witnessed


class StartsAfresh(Witnessed):
    """Training went on from a file, and this `state`, which it has at `entry`, began afresh."""

    rules = ("incomplete-resume",)
    state: str
    entry: str | None

    def words(self, reader: Reader) -> Words:
        held = (
            "The file has no state for it."
            if self.entry is None
            else f"The file has its state under `{self.entry}`."
        )
        return Words(f"Training goes on from this file, and the {self.state} starts afresh. {held}")


class OwnsOtherWeights(Witnessed):
    """At the first step the loaded `model` had gradients, and the `optimizer` held none."""

    rules = ("incomplete-resume",)
    optimizer: str
    model: str

    def severity(self) -> Severity:
        return Severity.ERROR

    def words(self, reader: Reader) -> Words:
        return Words(
            f"The {self.optimizer} holds the parameters of another model than the loaded "
            f"{self.model} that runs, so its steps change nothing.",
            "Load the weights into the model that the optimizer was made for.",
        )


RULE = Rule(
    "incomplete-resume",
    checked_elsewhere,
    summary="Training goes on without its stored state, or does not reach its weights",
)
