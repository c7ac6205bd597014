"""What a reader finds wrong with a container. Rules turn defects into findings."""

import posixpath
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from enum import Enum, StrEnum, auto

from checkpoint_doctor.core.findings import Severity
from checkpoint_doctor.core.text import dims_text, in_part, list_text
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
    # A constant for `str.format`. Text from the file goes in `measured`, never in here.
    template: str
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
    # What fills the template: numbers, text, lists of names, and tuples of sizes.
    measured: Mapping[str, object] = field(default_factory=dict)

    @property
    def message(self) -> str:
        return self.template.format_map({name: _shown(v) for name, v in self.measured.items()})

    @property
    def text(self) -> str:
        return in_part(self.part, self.message)

    def within(self, name: str) -> "Defect":
        """Return the defect as seen from the folder or archive that holds `name`."""
        return replace(self, part=posixpath.join(name, self.part) if self.part else name)


def _shown(value: object) -> object:
    if isinstance(value, list):
        return list_text(map(str, value))
    return dims_text(value) if isinstance(value, tuple) else value


class DamageError(Exception):
    """Reading cannot go on. Always caught and reported as a finding."""

    def __init__(self, defect: Defect) -> None:
        super().__init__(defect)
        self.defect = defect

    def __str__(self) -> str:
        return self.defect.text


def damage(
    fault: Fault, template: str, hint: str = GET_A_NEW_COPY, **measured: object
) -> DamageError:
    return DamageError(Defect(fault, template, hint, measured=measured))


def malformed(template: str, *keys: str, **measured: object) -> DamageError:
    return DamageError(Defect(Fault.MALFORMED, template, keys=keys, measured=measured))


def cut_short(template: str, **measured: object) -> DamageError:
    return DamageError(Defect(Fault.TRUNCATED, template, measured=measured))


def over_limit(quantity: str, limit: int, **measured: object) -> DamageError:
    """`quantity` starts the template."""
    template = quantity + " is past the limit of {limit:,}, so the file was not examined."
    hint = (
        "Real checkpoints stay far below this. Treat the file as damaged or hostile; if it is "
        "your own, save it in smaller parts."
    )
    return damage(Fault.OVER_LIMIT, template, hint, limit=limit, **measured)
