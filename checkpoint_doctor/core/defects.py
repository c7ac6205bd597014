"""What a reader finds wrong with a container. Rules turn defects into findings."""

from dataclasses import dataclass, replace
from enum import Enum, StrEnum, auto

from checkpoint_doctor.core.findings import Severity
from checkpoint_doctor.core.text import in_part
from checkpoint_doctor.core.ways import Way


class Fault(StrEnum):
    """Each value is the name of the rule that reports it."""

    ARCHIVE_LAYOUT = "archive-layout"
    CHECKSUM = "checksum-mismatch"
    MALFORMED = "malformed"
    NOT_A_CHECKPOINT = "not-a-checkpoint"
    OUT_OF_BOUNDS = "out-of-bounds"
    OVER_LIMIT = "over-limit"
    PIECE = "ungathered-shards"
    SHARD_INDEX = "shard-index"
    TRUNCATED = "truncated"
    UNREADABLE = "unreadable"


class Remedy(Enum):
    """What it takes before a file with the defect can be written again."""

    # Writing the container again repairs it, and loses nothing.
    REWRITE = auto()
    # The defect's keys are lost; the other tensors can be saved.
    SALVAGE = auto()
    NONE = auto()


GET_A_NEW_COPY = "Download or save the file again."
SALVAGE_THE_REST = f"{GET_A_NEW_COPY} Failing that, `fix --salvage` writes what is intact."


@dataclass(frozen=True, slots=True)
class Defect:
    """One fault of a file, as its reader found it."""

    fault: Fault
    message: str
    hint: str = GET_A_NEW_COPY
    keys: tuple[str, ...] = ()
    # None if only this format's loader refuses the file, so that it can still be converted.
    remedy: Remedy | None = Remedy.NONE
    severity: Severity = Severity.ERROR
    # The commands that help, besides those that the remedy implies.
    ways: tuple[Way, ...] = ()
    # How the report of `fix` describes the rewrite.
    action: str = "rebuilt the container"
    # The file that has it, in a checkpoint of several.
    part: str = ""

    @property
    def text(self) -> str:
        return in_part(self.part, self.message)

    def within(self, name: str) -> "Defect":
        return replace(self, part=self.part or name)


class DamageError(Exception):
    """Reading cannot go on. Always caught and reported as a finding."""

    def __init__(self, defect: Defect) -> None:
        super().__init__(defect.text)
        self.defect = defect


def malformed(message: str, *keys: str) -> DamageError:
    return DamageError(Defect(Fault.MALFORMED, message, keys=keys))


def cut_short(message: str) -> DamageError:
    return DamageError(Defect(Fault.TRUNCATED, message))


def over_limit(what: str, limit: int) -> DamageError:
    return DamageError(
        Defect(
            Fault.OVER_LIMIT,
            f"{what} is past the limit of {limit:,}, so the file was not examined.",
            "Real checkpoints stay far below this. Treat the file as damaged or hostile; if it is "
            "your own, save it in smaller parts.",
        )
    )
