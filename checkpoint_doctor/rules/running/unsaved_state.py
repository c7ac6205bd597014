"""Two builds of the model compute differently from the same file."""

from collections.abc import Iterator

from checkpoint_doctor.core.facts import Facts, Reader, Words
from checkpoint_doctor.core.findings import Severity, Side
from checkpoint_doctor.core.running import LayerInfo, Unsteady
from checkpoint_doctor.core.text import list_text, percent_text
from checkpoint_doctor.rules.interface import Diagnosis, Rule, Subject
from checkpoint_doctor.rules.program.witnessed import Witnessed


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


class HiddenLayer(Witnessed):
    """A loaded model predicts with initial weights, in layers of the container `attribute`."""

    rules = ("unsaved-state",)
    attribute: str

    def words(self, reader: Reader) -> Words:
        return Words(
            f"The model predicts with layers that no file gave. They are in `{self.attribute}`, a "
            "plain container, which a state dict leaves out.",
            "Use nn.ModuleList or nn.ModuleDict, and train again.",
        )


class BuildsDiffer(Facts):
    """Two fresh builds, loaded from one file, first give different results in `layer`."""

    rules = ("unsaved-state",)
    layer: LayerInfo
    # The tensors outside the state dict that differ between the builds.
    unsaved: tuple[str, ...]

    def words(self, reader: Reader) -> Words:
        message = (
            "Two fresh builds, loaded from this file, give different outputs, starting at "
            f"{self.layer}."
        )
        if not self.unsaved:
            return Words(
                f"{message} No tensor that the layers hold differs.",
                "Find what else that layer reads, and save it with the model.",
            )
        return Words(
            f"{message} They differ in {list_text(self.unsaved)}, outside the state dict.",
            "Keep such tensors in an nn.Parameter or a persistent buffer, and layers in an "
            "nn.ModuleList. The values that training used are not in this file.",
        )


def check(subject: Subject) -> Iterator[Diagnosis]:
    for found in subject.forward:
        if isinstance(found, Unsteady):
            yield Diagnosis(
                Severity.ERROR,
                Side.MODEL,
                found.unsaved,
                facts=BuildsDiffer(layer=found.layer, unsaved=found.unsaved),
                locations=found.layer.locations,
            )


RULE = Rule(
    "unsaved-state",
    check,
    summary="Two fresh builds give different outputs from the same file",
    needs_model=True,
)
