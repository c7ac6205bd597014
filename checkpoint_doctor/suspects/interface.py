"""What a suspect is given, and what it proposes."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from enum import IntEnum, auto
from functools import cached_property
from itertools import pairwise
from typing import NamedTuple, TypeVar

from checkpoint_doctor.core.facts import Facts
from checkpoint_doctor.core.findings import Finding, Location
from checkpoint_doctor.patching.edits import is_editable
from checkpoint_doctor.project.nearby import files_near, shown, text_of
from checkpoint_doctor.project.syntax import Source, read_source
from checkpoint_doctor.trials.changes import Alteration
from checkpoint_doctor.trials.outcome import Outcome
from checkpoint_doctor.watching.observed import Misfit

_Facts = TypeVar("_Facts", bound=Facts)


class Basis(IntEnum):
    """Why a change would be the right one, if it passes. The strongest evidence comes first."""

    SWITCH = auto()
    # It concerns the machine or a layout, so all such changes that pass compute the same.
    PORTABLE = auto()
    RECORD = auto()
    PROJECT = auto()
    MECHANICAL = auto()
    OLD_DEFAULT = auto()
    VARIANT = auto()
    HISTORY = auto()
    OTHER_FILE = auto()
    SAME_SHAPES = auto()
    SIZE = auto()
    LITERAL = auto()
    # Only a figure can show that it is right.
    GUESS = auto()


class Proposal(NamedTuple):
    changes: tuple[Alteration, ...]
    basis: Basis
    # Where the evidence is, such as the file that recorded a value.
    source: str = ""
    # Among those of one basis, a higher rank is tried only if none of a lower one passes.
    rank: int = 0


@dataclass(frozen=True)
class Evidence:
    """A command, and what it showed. The working folder is as that run found it."""

    command: list[str]
    outcome: Outcome
    # Where to make a new file.
    staging: str
    has_figure: bool = False

    @cached_property
    def misfits(self) -> list[Misfit]:
        return self.outcome.misfits

    @cached_property
    def checkpoints(self) -> list[str]:
        return [path for path in self.outcome.observed.reads if path]

    @cached_property
    def running_sources(self) -> list[Source]:
        """The person's own files that the program imported."""
        paths = filter(is_editable, self.outcome.observed.sources)
        return list(filter(None, map(read_source, paths)))

    def building(self) -> Iterator[tuple[Location, Location]]:
        """Yield each line that builds a misfit model or its backbone, and the line that it calls.

        Those that build a layer, deep in the model's own code, are left out.
        """
        for lines in (lines for misfit in self.misfits for lines in misfit.built[:1]):
            for inner, outer in reversed(list(pairwise(lines))):
                if is_editable(outer.path) and (source := read_source(outer.path)):
                    yield outer, inner
                    statement = source.statement_at(outer.line)
                    if statement and getattr(source.scope_of(statement), "name", "") == "__init__":
                        break

    def sources_with(self, word: str) -> Iterator[Source]:
        """Yield the project's files that have a word, whether the program imports them or not."""
        paths = (shown(path) for path in files_near(["."], (".py",)) if word in text_of(path))
        return filter(None, map(read_source, paths))

    def alarms(self, *rules: str) -> Iterator[tuple[str, Finding]]:
        """Yield the warnings and errors of these rules, each with its file."""
        for file in self.outcome.files:
            yield from (
                (file.path, f)
                for f in file.findings
                if f.rule in rules and f in self.outcome.alarms
            )

    def facts(self, kind: type[_Facts]) -> Iterator[tuple[Finding, _Facts]]:
        return ((f, f.facts) for f in self.outcome.findings if isinstance(f.facts, kind))


class Suspect(NamedTuple):
    name: str
    # For a run with a fault.
    propose: Callable[[Evidence], Iterable[Proposal]]
    # For a run without one: changes that are right if they alter what the model computes.
    doubt: Callable[[Evidence], Iterable[Proposal]] | None = None
