"""What is wrong, whose fault it is, and whether it can be repaired."""

from dataclasses import dataclass, field
from enum import Enum, StrEnum, auto

from checkpoint_doctor.core.facts import Facts, Reader
from checkpoint_doctor.core.text import in_part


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


class Caveat(Enum):
    """What `fix` could not do about a finding, which changes the advice."""

    NOT_DENSE = auto()
    NEEDS_EXTRACT = auto()
    # `--salvage` left the keys out.
    LEFT_OUT = auto()
    PIECE_ALONE = auto()


# `{}` stands for the rule's own advice.
_ADVICE = {
    None: "{}",
    Caveat.NOT_DENSE: "`fix` cannot do this: they are not dense.",
    Caveat.NEEDS_EXTRACT: "{} Add --extract, since the keys of a saved object cannot be changed.",
    Caveat.LEFT_OUT: "These are not in the output. Only a new copy has them.",
    Caveat.PIECE_ALONE: "The output lacks what the others hold.",
}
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
    # Made from the other fields, so they cannot be given or replaced.
    message: str = field(init=False)
    hint: str = field(init=False)
    repair: Safety | None
    locations: tuple[Location, ...] = ()
    # What was measured.
    facts: Facts
    reader: Reader = Reader.FILE
    caveat: Caveat | None = None
    # The shard or side file that it was found in, by its name within the checkpoint.
    part: str = ""
    is_in_side_file: bool = False
    # If that side file is a folder: the file within it.
    inner_part: str = ""
    # Whether some `fix` of that file helps, with flags or without.
    offers_fix: bool = False
    # After `check`, for a checkpoint that is reported as a folder: the file that it is about.
    file: str | None = None

    def __post_init__(self) -> None:
        words = self.facts.words(self.reader)
        hint = _ADVICE[self.caveat].format(words.hint)
        # `fix` copies a folder's side files as they are.
        if self.is_in_side_file and self.offers_fix:
            hint += f" Give `fix` {self.part} itself for that."
        message = in_part(self.part, in_part(self.inner_part, words.message))
        object.__setattr__(self, "message", message)
        object.__setattr__(self, "hint", hint)
