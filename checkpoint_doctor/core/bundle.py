"""The files of a checkpoint that is kept in several, and what each is for."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass, replace
from enum import Enum, auto
from typing import TYPE_CHECKING, Any

from checkpoint_doctor.core import limits
from checkpoint_doctor.core.jsontext import TextError, decode_text, parse_json
from checkpoint_doctor.core.source import ByteSource

if TYPE_CHECKING:
    from checkpoint_doctor.core.index import Checkpoint


class Role(Enum):
    WEIGHTS = auto()
    ADAPTER = auto()
    # One rank's share of the weights.
    PIECE = auto()
    # Says which tensor is where.
    INDEX = auto()
    CONFIG = auto()
    TOKENIZER = auto()
    OPTIMIZER = auto()
    # What else resuming needs: a scheduler, a scaler, random states.
    TRAINER_STATE = auto()
    # A JSON file that says how far training has come.
    PROGRESS = auto()
    # The weights of a model that is trained together with the first.
    FURTHER_MODEL = auto()
    # A checkpoint of its own, which may share an optimizer with this one.
    OTHER_WEIGHTS = auto()
    # A folder that is a checkpoint of its own, as in a pipeline.
    COMPONENT = auto()


# The parts that make up the bundle's tensors. The others are there for its rules to consult.
TENSOR_ROLES = (Role.WEIGHTS, Role.ADAPTER, Role.PIECE, Role.INDEX)
# Checkpoints of their own, whose findings count towards the bundle's verdict.
SIDE_ROLES = (Role.OPTIMIZER, Role.TRAINER_STATE, Role.FURTHER_MODEL)


@dataclass(frozen=True, slots=True, eq=False)
class Part:
    """One file or inner folder of a bundle. Nothing is read until it is asked for."""

    # Its path within the folder.
    name: str
    role: Role
    source: Callable[[], ByteSource]
    checkpoint: Callable[[], "Checkpoint"]
    # A plan has edited or added it, so it is written rather than copied.
    is_new: bool = False

    @property
    def folder(self) -> str:
        return self.name.rpartition("/")[0]

    def settings(self) -> dict[str, Any]:
        return settings_in(self.source())


@dataclass(frozen=True, slots=True)
class Bundle:
    """The parts of one checkpoint. `kind` names the module of `bundles/` that found them."""

    kind: str
    parts: tuple[Part, ...]
    # Whether a model told how to read it, so that a reading without one gives another index.
    is_read_for_model: bool = False

    def having(self, role: Role) -> list[Part]:
        return [part for part in self.parts if part.role is role]

    def part(self, name: str) -> Part | None:
        return next((part for part in self.parts if part.name == name), None)

    def with_parts(self, parts: Iterable[Part]) -> "Bundle":
        """Add parts, in place of those of the same names."""
        by_name = {part.name: part for part in (*self.parts, *parts)}
        return replace(self, parts=tuple(by_name.values()))


def settings_in(source: ByteSource) -> dict[str, Any]:
    """Return a JSON file's object. Raises TextError, naming the line, if it holds none."""
    if source.size_bytes > limits.HEADER_BYTES:
        raise TextError(f"it is larger than {limits.HEADER_BYTES:,} bytes")
    settings = parse_json(decode_text(source.read_all()))[0]
    if not isinstance(settings, dict):
        raise TextError("line 1: it is not a JSON object")
    return settings
