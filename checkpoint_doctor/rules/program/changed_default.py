"""A default of torch that has changed, with a file of an old torch."""

from checkpoint_doctor.core.facts import Reader, Words
from checkpoint_doctor.rules.interface import Rule, checked_elsewhere
from checkpoint_doctor.rules.program.witnessed import Witnessed


class DefaultChanged(Witnessed):
    """torch warned that `argument` changed in `version`, and the file has the legacy format."""

    rules = ("changed-default",)
    version: str
    argument: str
    old_value: str

    def words(self, reader: Reader) -> Words:
        return Words(
            f"This call leaves `{self.argument}` to a default that changed in torch "
            f"{self.version}, and the file has the format that torch wrote before 1.6.",
            f"If it was trained before {self.version}, pass `{self.argument}={self.old_value}`. "
            "Otherwise pass the other value.",
        )


RULE = Rule(
    "changed-default",
    checked_elsewhere,
    summary="The model relies on a default of torch that has changed",
)
