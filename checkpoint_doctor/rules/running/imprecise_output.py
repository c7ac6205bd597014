"""A model computes something else in the dtype that its weights were cast to."""

from collections.abc import Iterator

from checkpoint_doctor.core.findings import Severity, Side
from checkpoint_doctor.core.running import Imprecise
from checkpoint_doctor.core.text import percent_text
from checkpoint_doctor.rules.interface import Diagnosis, Rule, Subject


def check(subject: Subject) -> Iterator[Diagnosis]:
    for found in subject.forward:
        if isinstance(found, Imprecise):
            yield Diagnosis(
                Severity.ERROR,
                Side.PAIR,
                (),
                f"In {found.dtype}, the output is {percent_text(found.error)} off what the same "
                f"weights give in float32. That first shows in the result of {found.layer}.",
                "Look there, and just before it, for a square, a sum or an epsilon that "
                f"{found.dtype} cannot hold. Compute that in float32, or use another dtype.",
                locations=found.layer.locations,
            )


RULE = Rule(
    "imprecise-output",
    check,
    summary="The model computes something else in the dtype that it was cast to",
    needs_model=True,
)
