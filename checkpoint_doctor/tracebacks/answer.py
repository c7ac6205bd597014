"""What an error's text says about its cause."""

from dataclasses import dataclass
from enum import Enum, auto

from checkpoint_doctor.core.facts import Facts, Reader, Words

# In a command, PATH stands for the checkpoint.
INSPECT = "ckpt-doctor inspect PATH"
FIX = "ckpt-doctor fix --in PATH --out FIXED"
RUN = "ckpt-doctor run -- python PROGRAM"


class Blame(Enum):
    FILE = "The file must change."
    LOADING = "The code that loads the file must change. This error shows no fault in the file."
    PAIRING = "The file and the model disagree."
    ENVIRONMENT = "The environment must change. This error shows no fault in the file."
    DEFAULT = "The loader refuses this by default. This error shows no fault in the file."


class Context(Enum):
    """Where else an error's wording arises, which decides whether `run` may report it."""

    CHECKPOINTS_ONLY = auto()
    # Also in a program that reads no checkpoint.
    ANY_PROGRAM = auto()
    # From any pickle or dict. The hooks of `run` know when that was a checkpoint.
    ANY_DATA = auto()


@dataclass(frozen=True, slots=True)
class Answer:
    facts: tuple[Facts, ...]
    # None where the text does not decide the cause.
    blame: Blame | None
    # The names of the rules that look for it in a file.
    rules: tuple[str, ...] = ()
    command: str = ""
    context: Context = Context.CHECKPOINTS_ONLY

    def words(self) -> Words:
        each = [facts.words(Reader.ERROR_TEXT) for facts in self.facts]
        hints = dict.fromkeys(words.hint for words in each if words.hint)
        return Words(" ".join(words.message for words in each), " ".join(hints))


@dataclass(frozen=True, slots=True)
class ErrorSite:
    """What a traceback shows of the user's own program. Any of it may be empty."""

    checkpoint: str = ""
    program: str = ""
    # `file.py:12`, and the code there.
    location: str = ""
    code: str = ""


@dataclass(frozen=True, slots=True)
class Explanation:
    answer: Answer
    origin: ErrorSite
    # What was read, and what the answer does not cover.
    notes: tuple[str, ...] = ()
