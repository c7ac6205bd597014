"""What an error's text says about its cause."""

from dataclasses import dataclass
from enum import Enum

# In a command, PATH stands for the checkpoint.
INSPECT = "ckpt-doctor inspect PATH"
FIX = "ckpt-doctor fix --in PATH --out FIXED"
WITH_MODEL = " --model file.py:Net"
RUN = "ckpt-doctor run -- python PROGRAM"


class Fault(Enum):
    FILE = "The file's."
    LOADING = "The loading code's. Nothing here speaks against the file."
    SAVING = "The saving code's."
    PAIRING = "Neither's alone: the file and the model were made differently."
    ENVIRONMENT = "The environment's. Nothing here speaks against the file."
    DEFAULT = "The loader's default, which changed. Nothing here speaks against the file."
    NOBODY = "Nobody's, if this is what you meant to do."


@dataclass(frozen=True, slots=True)
class Answer:
    cause: str
    # None where the text does not decide. The cause then says what is possible.
    fault: Fault | None
    cure: str = ""
    # The names of the rules that look for it in a file.
    rules: tuple[str, ...] = ()
    command: str = ""


@dataclass(frozen=True, slots=True)
class Origin:
    """What a traceback shows of the user's own program. Any of it may be empty."""

    checkpoint: str = ""
    program: str = ""
    # `file.py:12`, and the code there.
    location: str = ""
    code: str = ""


@dataclass(frozen=True, slots=True)
class Explanation:
    answer: Answer
    origin: Origin
    # What was read, and what the answer does not cover.
    notes: tuple[str, ...] = ()
