"""The allowed-globals policy."""

from collections.abc import Iterator

from checkpoint_doctor.core.facts import Facts, Reader, Words
from checkpoint_doctor.core.findings import Severity, Side
from checkpoint_doctor.core.keys import matches
from checkpoint_doctor.core.text import list_text
from checkpoint_doctor.core.ways import Cost, Way
from checkpoint_doctor.rules.interface import Diagnosis, Rule, Subject
from checkpoint_doctor.rules.loading.pickle_globals import foreign_globals


class DisallowedGlobals(Facts):
    """The pickle names classes or functions that `allowed-globals` does not match."""

    rules = ("disallowed-global",)
    told_apart_by = ("names",)
    names: tuple[str, ...]

    def words(self, reader: Reader) -> Words:
        return Words(
            f"The pickle names {list_text(self.names, 30)}, which the configuration does not "
            "allow.",
            "Remove them with `fix --extract`, or add them to allowed-globals.",
        )


def check(subject: Subject) -> Iterator[Diagnosis]:
    allowed = subject.policy.globals
    if allowed is None:
        return
    if paths := [path for path in foreign_globals(subject) if not matches(allowed, path)]:
        facts = DisallowedGlobals(names=tuple(paths))
        ways = (Way(extract=True, cost=Cost.EXTRAS),)
        yield Diagnosis(Severity.ERROR, Side.FILE, (), ways=ways, facts=facts)


RULE = Rule(
    "disallowed-global",
    check,
    summary="The configuration does not allow a class or function that the pickle names",
)
