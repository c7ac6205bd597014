"""The max-size policy."""

from collections.abc import Iterator

from checkpoint_doctor.core.facts import Facts, Reader, Words
from checkpoint_doctor.core.findings import Severity, Side
from checkpoint_doctor.rules.interface import Diagnosis, Rule, Subject


class TooLarge(Facts):
    """The checkpoint has more bytes than `max-size` allows."""

    rules = ("too-large",)
    size_bytes: int
    allowed_bytes: int

    def words(self, reader: Reader) -> Words:
        return Words(
            f"The checkpoint has {self.size_bytes:,} bytes, and the configuration allows "
            f"{self.allowed_bytes:,}.",
            "`fix --extract` leaves out an optimizer, and `fix --dtype bfloat16` halves float32.",
        )


def check(subject: Subject) -> Iterator[Diagnosis]:
    largest, size = subject.policy.largest_bytes, subject.checkpoint.size_bytes
    if largest is not None and size > largest:
        facts = TooLarge(size_bytes=size, allowed_bytes=largest)
        yield Diagnosis(Severity.ERROR, Side.FILE, (), facts=facts)


RULE = Rule(
    "too-large",
    check,
    summary="The checkpoint is larger than the configuration allows",
)
