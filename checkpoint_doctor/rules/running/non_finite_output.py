"""A layer turns finite inputs into NaN or infinity."""

from collections.abc import Iterator

from checkpoint_doctor.core.findings import Severity, Side
from checkpoint_doctor.core.running import NonFinite
from checkpoint_doctor.core.text import list_text
from checkpoint_doctor.rules.interface import Diagnosis, Rule, Subject
from checkpoint_doctor.rules.running.forward_failure import keys_for


def check(subject: Subject) -> Iterator[Diagnosis]:
    for found in subject.forward:
        if isinstance(found, NonFinite):
            keys = keys_for(found.layer, subject)
            fate = "It reaches the output." if found.reaches_output else "A later layer hides it."
            yield Diagnosis(
                Severity.ERROR if found.reaches_output else Severity.WARNING,
                Side.PAIR,
                keys,
                f"The first layer to turn finite inputs into {list_text(found.values)} is "
                f"{found.layer}. {fate}",
                "Look for huge values in its weights and those before it, with `inspect --stats`. "
                "In float16, a wider dtype may be enough."
                if keys
                else "Look there for a division, logarithm, root or softmax that this input takes "
                "out of range, or for a sum that overflows.",
                locations=found.layer.locations,
            )


RULE = Rule(
    "non-finite-output",
    check,
    summary="A layer turns finite inputs into NaN or infinity",
    symptoms=("probability tensor contains either",),
    needs_model=True,
)
