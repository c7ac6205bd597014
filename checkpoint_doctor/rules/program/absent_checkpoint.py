"""A program that does not find its checkpoint, and goes on without it."""

from checkpoint_doctor.core.facts import Reader, Words
from checkpoint_doctor.rules.interface import Rule, checked_elsewhere
from checkpoint_doctor.rules.program.witnessed import Witnessed


class AbsentCheckpoint(Witnessed):
    """`name` was not found, no weights were read, and `model` predicted as initialised."""

    rules = ("absent-checkpoint",)
    name: str
    model: str

    def words(self, reader: Reader) -> Words:
        return Words(
            f"The program looks for {self.name}, which is not there, and reads no other weights. "
            f"Its {self.model} predicts as initialised.",
            "Correct the path, or fetch the file.",
        )


RULE = Rule(
    "absent-checkpoint",
    checked_elsewhere,
    summary="The program does not find its checkpoint, and predicts without it",
    command="ckpt-doctor cure -- python test.py",
)
