"""A layer turns finite inputs into NaN or infinity."""

from collections.abc import Iterator

from checkpoint_doctor.core.facts import Facts, Reader, Words
from checkpoint_doctor.core.findings import Severity, Side
from checkpoint_doctor.core.running import LayerInfo, NonFinite
from checkpoint_doctor.core.text import list_text
from checkpoint_doctor.rules.interface import Diagnosis, Rule, Subject
from checkpoint_doctor.rules.running.forward_failure import keys_for


class NonFiniteOutput(Facts):
    """`layer` is the first to turn finite inputs into `values`."""

    rules = ("non-finite-output",)
    layer: LayerInfo
    values: tuple[str, ...]
    reaches_output: bool

    def words(self, reader: Reader) -> Words:
        fate = "It reaches the output." if self.reaches_output else "A later layer hides it."
        return Words(
            f"The first layer to turn finite inputs into {list_text(self.values)} is {self.layer}. "
            f"{fate}",
            "`inspect --stats` shows the range of its weights and of those before it."
            if self.layer.tensors
            else "Look at what that line computes from this input.",
        )


def check(subject: Subject) -> Iterator[Diagnosis]:
    for found in subject.forward:
        if isinstance(found, NonFinite):
            yield Diagnosis(
                Severity.ERROR if found.reaches_output else Severity.WARNING,
                Side.PAIR,
                keys_for(found.layer, subject),
                facts=NonFiniteOutput(
                    layer=found.layer, values=found.values, reaches_output=found.reaches_output
                ),
                locations=found.layer.locations,
            )


RULE = Rule(
    "non-finite-output",
    check,
    summary="A layer turns finite inputs into NaN or infinity",
    symptoms=("probability tensor contains either",),
    needs_model=True,
)
