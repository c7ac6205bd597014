"""A model computes something else in the dtype that its weights were cast to."""

from collections.abc import Iterator

from checkpoint_doctor.core.facts import Facts, Reader, Words
from checkpoint_doctor.core.findings import Severity, Side
from checkpoint_doctor.core.running import Imprecise, LayerInfo
from checkpoint_doctor.core.text import percent_text
from checkpoint_doctor.rules.interface import Diagnosis, Rule, Subject


class ImpreciseOutput(Facts):
    """In `dtype` the output is `relative_error` off that in float32, first in `layer`."""

    rules = ("imprecise-output",)
    dtype: str
    relative_error: float
    layer: LayerInfo

    def words(self, reader: Reader) -> Words:
        return Words(
            f"In {self.dtype}, the output is {percent_text(self.relative_error)} off what the same "
            f"weights give in float32. That first shows in the result of {self.layer}.",
            "Compute that part in float32, or use another dtype.",
        )


def check(subject: Subject) -> Iterator[Diagnosis]:
    for found in subject.forward:
        if isinstance(found, Imprecise):
            yield Diagnosis(
                Severity.ERROR,
                Side.PAIR,
                (),
                facts=ImpreciseOutput(
                    dtype=found.dtype, relative_error=found.error, layer=found.layer
                ),
                locations=found.layer.locations,
            )


RULE = Rule(
    "imprecise-output",
    check,
    summary="The model computes something else in the dtype that it was cast to",
    needs_model=True,
)
