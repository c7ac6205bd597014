"""The allowed-formats policy."""

from collections.abc import Iterator

from checkpoint_doctor.core.facts import Facts, Reader, Words
from checkpoint_doctor.core.findings import Severity, Side
from checkpoint_doctor.core.text import list_text
from checkpoint_doctor.rules.interface import Diagnosis, Rule, Subject


class DisallowedFormat(Facts):
    """The file has a format that `allowed-formats` does not list."""

    rules = ("disallowed-format",)
    found: str
    allowed: tuple[str, ...]

    def words(self, reader: Reader) -> Words:
        return Words(
            f"The format is {self.found}, and the configuration allows only "
            f"{list_text(self.allowed, 9)}.",
            "Convert it with `fix --to`.",
        )


def check(subject: Subject) -> Iterator[Diagnosis]:
    allowed, name = subject.policy.formats, subject.checkpoint.format
    if allowed is not None and name != "unknown" and name not in allowed:
        facts = DisallowedFormat(found=name, allowed=tuple(sorted(allowed)))
        yield Diagnosis(Severity.ERROR, Side.FILE, (), facts=facts)


RULE = Rule(
    "disallowed-format",
    check,
    summary="The configuration does not allow this format",
)
