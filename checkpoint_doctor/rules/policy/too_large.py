"""The max-size policy."""

from collections.abc import Iterator

from checkpoint_doctor.core.findings import Severity, Side
from checkpoint_doctor.rules.interface import Diagnosis, Rule, Subject


def check(subject: Subject) -> Iterator[Diagnosis]:
    largest, size = subject.policy.largest_bytes, subject.checkpoint.size_bytes
    if largest is not None and size > largest:
        message = f"The checkpoint has {size:,} bytes, and the configuration allows {largest:,}."
        hint = "`fix --extract` leaves out an optimizer, and `fix --dtype bfloat16` halves float32."
        yield Diagnosis(Severity.ERROR, Side.FILE, (), message, hint)


RULE = Rule(
    "too-large",
    check,
    summary="The checkpoint is larger than the configuration allows",
)
