"""What each file of a checkpoint is for, where it is kept in several."""

from enum import Enum, auto
from typing import Any

from checkpoint_doctor.core import limits
from checkpoint_doctor.core.jsontext import TextError, decode_text, parse_json
from checkpoint_doctor.core.source import ByteSource


class Role(Enum):
    WEIGHTS = auto()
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
    # A pipeline component's weights in a format that is not read, such as ONNX.
    COMPONENT = auto()


# The parts that make up the bundle's tensors. The others are there for its rules to consult.
TENSOR_ROLES = (Role.WEIGHTS, Role.PIECE, Role.INDEX)
# Checkpoints of their own, whose findings count towards the bundle's verdict.
SIDE_ROLES = (Role.OPTIMIZER, Role.TRAINER_STATE, Role.FURTHER_MODEL)


def json_in(source: ByteSource) -> Any:
    """Return a JSON file's value. Raises TextError, naming the line, if it holds none."""
    if source.size_bytes > limits.HEADER_BYTES:
        raise TextError(f"it is larger than {limits.HEADER_BYTES:,} bytes")
    return parse_json(decode_text(source.read_all()))[0]


def settings_in(source: ByteSource) -> dict[str, Any]:
    settings = json_in(source)
    if not isinstance(settings, dict):
        raise TextError("line 1: it is not a JSON object")
    return settings
