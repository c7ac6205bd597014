"""A state dict that is kept for later without a copy."""

from checkpoint_doctor.core.facts import Reader, Words
from checkpoint_doctor.core.findings import Severity
from checkpoint_doctor.core.text import count_text
from checkpoint_doctor.rules.interface import Rule, checked_elsewhere
from checkpoint_doctor.rules.program.witnessed import Witnessed


class KeptWithoutACopy(Witnessed):
    """A state dict was loaded back after `steps` optimizer steps, and is the model's own."""

    rules = ("uncopied-state",)
    steps: int

    def severity(self) -> Severity:
        return Severity.ERROR

    def words(self, reader: Reader) -> Words:
        return Words(
            f"This state dict is kept for {count_text(self.steps, 'optimizer step')}, and then "
            "loaded back. It shares its memory with the model, so it holds the latest weights.",
            "Keep `copy.deepcopy(model.state_dict())`.",
        )


RULE = Rule(
    "uncopied-state",
    checked_elsewhere,
    summary="A kept state dict shares its memory with the live weights",
)
