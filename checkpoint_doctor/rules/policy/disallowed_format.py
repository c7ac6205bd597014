"""The allowed-formats policy."""

from collections.abc import Iterator

from checkpoint_doctor.core.findings import Severity, Side
from checkpoint_doctor.core.text import list_text
from checkpoint_doctor.rules.interface import Diagnosis, Rule, Subject


def check(subject: Subject) -> Iterator[Diagnosis]:
    allowed, name = subject.policy.formats, subject.checkpoint.format
    if allowed is not None and name != "unknown" and name not in allowed:
        message = (
            f"The format is {name}, and the configuration allows only "
            f"{list_text(sorted(allowed), 9)}."
        )
        yield Diagnosis(Severity.ERROR, Side.FILE, (), message, "Convert it with `fix --to`.")


RULE = Rule(
    "disallowed-format",
    check,
    summary="The configuration does not allow this format",
)
