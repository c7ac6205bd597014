"""Two builds of the model compute differently from the same file."""

from collections.abc import Iterator

from checkpoint_doctor.core.findings import Severity, Side
from checkpoint_doctor.core.running import Unsteady
from checkpoint_doctor.core.text import list_text
from checkpoint_doctor.rules.interface import Diagnosis, Rule, Subject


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
