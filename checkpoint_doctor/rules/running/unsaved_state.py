"""Two builds of the model compute differently from the same file."""

from collections.abc import Iterator

from checkpoint_doctor.core.facts import Facts, Reader, Words
from checkpoint_doctor.core.findings import Severity, Side
from checkpoint_doctor.core.running import Unsteady
from checkpoint_doctor.core.text import list_text, percent_text
from checkpoint_doctor.rules.interface import Diagnosis, Rule, Subject


class ChangesWithSeed(Facts):
    """A loaded model that only predicts gave other results in a run with `varied` changed."""

    rules = ("unsaved-state",)
    varied: str
    relative_change: float

    def words(self, reader: Reader) -> Words:
        return Words(
            f"With another value for {self.varied}, and the same weights, the model's outputs "
            f"change by about {percent_text(self.relative_change)}. They depend on something that "
            "is not in the file.",
            "Look for a tensor that is drawn at random and not saved. Save it, and train again."
            if self.varied == "the seed"
            else "Look for a vocabulary or labels numbered in the order of a set. Sort or save "
            "them, and train again.",
        )


def check(subject: Subject) -> Iterator[Diagnosis]:
    for found in subject.forward:
        if isinstance(found, Unsteady):
            cause = (
                f"The builds differ in {list_text(found.unsaved)}, outside the state dict."
                if found.unsaved
                else "No tensor that the layers hold explains it."
            )
            yield Diagnosis(
                Severity.ERROR,
                Side.MODEL,
                found.unsaved,
                "Two fresh builds, loaded from this file, give different outputs, starting at "
                f"{found.layer}. {cause}",
                "Keep such tensors in an nn.Parameter or a persistent buffer, and layers in an "
                "nn.ModuleList. The values that training used are not in this file: only its seed "
                "can bring them back."
                if found.unsaved
                else "Look for numbers drawn with `random` or NumPy, for a global tensor, or for "
                "the order of a set, and save them with the model.",
                locations=found.layer.locations,
            )


RULE = Rule(
    "unsaved-state",
    check,
    summary="Two fresh builds give different outputs from the same file",
    needs_model=True,
)
