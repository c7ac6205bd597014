"""Names that send a loader the wrong way."""

from collections.abc import Iterator

from checkpoint_doctor.core.findings import Severity, Side
from checkpoint_doctor.core.steps import (
    REWRITE,
    safe,
)
from checkpoint_doctor.core.text import list_text
from checkpoint_doctor.rules.interface import Diagnosis, Rule, Subject


def check(subject: Subject) -> Iterator[Diagnosis]:
    checkpoint = subject.checkpoint
    if subject.misnamed:
        wrong, (first, promised) = list(subject.misnamed), next(iter(subject.misnamed.items()))
        content = (checkpoint.folder.shards[first] if checkpoint.folder else checkpoint).format
        whose = f" of {list_text(wrong)}" if checkpoint.folder else ""
        yield Diagnosis(
            Severity.WARNING,
            Side.FILE,
            (),
            f"The suffix{whose} promises {promised.to or promised.name}, but the content is "
            f"{content}. Under this name, {promised.misnamed_symptom}.",
            "Rename the file. Or `fix` converts it to what the suffix of the output names.",
            safe("made the content agree with the suffix", [REWRITE] if whose else ()),
        )


RULE = Rule(
    "wrong-suffix",
    check,
    summary="The file's suffix names another format than its content",
    symptoms=("header too large", "headertoolarge", "invalid load key"),
)
