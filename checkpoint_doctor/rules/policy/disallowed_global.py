"""The allowed-globals policy."""

from collections.abc import Iterator

from checkpoint_doctor.core.findings import Severity, Side
from checkpoint_doctor.core.keys import matches
from checkpoint_doctor.core.text import list_text
from checkpoint_doctor.core.ways import Cost, Way
from checkpoint_doctor.rules.interface import Diagnosis, Rule, Subject
from checkpoint_doctor.rules.loading.pickle_globals import foreign_globals


def check(subject: Subject) -> Iterator[Diagnosis]:
    allowed = subject.policy.globals
    if allowed is None:
        return
    if paths := [path for path in foreign_globals(subject) if not matches(allowed, path)]:
        message = (
            f"The pickle names {list_text(paths, 30)}, which the configuration does not allow."
        )
        hint = "Remove them with `fix --extract`, or add them to allowed-globals."
        ways = (Way(("--extract",), Cost.EXTRAS),)
        yield Diagnosis(Severity.ERROR, Side.FILE, (), message, hint, ways=ways)


RULE = Rule(
    "disallowed-global",
    check,
    summary="The configuration does not allow a class or function that the pickle names",
)
