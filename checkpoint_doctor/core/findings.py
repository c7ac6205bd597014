"""What is wrong, whose fault it is, and whether it can be repaired."""

from dataclasses import dataclass
from enum import StrEnum

from checkpoint_doctor.core.facts import Facts


class Severity(StrEnum):
    """Error: loading fails or is wrong. Warning: a usual next step fails. Info: harmless."""

    INFO = "info"
    WARNING = "warning"
    ERROR = "error"


class Side(StrEnum):
    """Who must change. `pair` means that file and model are each fine alone."""

    FILE = "file"
    MODEL = "model"
    PAIR = "pair"


class Safety(StrEnum):
    """An unsafe repair guesses or loses something."""

    SAFE = "safe"
    UNSAFE = "unsafe"


LEVELS = (*(severity.value for severity in Severity), "never")


def reaches(severity: Severity, level: str) -> bool:
    return LEVELS.index(severity) >= LEVELS.index(level)


@dataclass(frozen=True, slots=True)
class Location:
    """A line of source code."""

    path: str
    line: int

    def __str__(self) -> str:
        return f"{self.path}:{self.line}"


@dataclass(frozen=True, slots=True, kw_only=True)
class Finding:
    """One cause, with every key that it touches."""

    rule: str
    severity: Severity
    side: Side
    keys: tuple[str, ...]
    message: str
    hint: str
    repair: Safety | None
    locations: tuple[Location, ...] = ()
    # What was measured. The message and the hint are made from it.
    facts: Facts
    # The shard or side file that it was found in, by its name within the checkpoint.
    part: str = ""
    # Whether some `fix` of that file helps, with flags or without.
    offers_fix: bool = False
    # After `check`, for a checkpoint that goes by its folder's path: the file that it is about.
    file: str | None = None
