"""A command that fails for a reason that no other rule shows."""

from checkpoint_doctor.core.facts import Facts, Reader, Words
from checkpoint_doctor.rules.interface import Rule, checked_elsewhere


class ProgramFailed(Facts):
    """The command's exit status, and its uncaught error or else its last line of output."""

    rules = ("program-failed",)
    status: int
    error: str

    def words(self, reader: Reader) -> Words:
        return Words(f"The command exits with status {self.status}. {self.error}".rstrip())


RULE = Rule(
    "program-failed",
    checked_elsewhere,
    summary="The command fails, and no other rule says why",
)
