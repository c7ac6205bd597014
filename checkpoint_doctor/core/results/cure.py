"""What `cure` returns."""

from collections.abc import Iterable
from dataclasses import dataclass

from checkpoint_doctor.core.display import Row
from checkpoint_doctor.core.results.files import Report
from checkpoint_doctor.core.text import count_text, list_text

# Stands in place of a suspect's name, for the trial of `--try`.
OWN_DIFF = "your diff"


@dataclass(frozen=True, slots=True, kw_only=True)
class Cure:
    """Changes whose trial passed. `command` is what to run once they are applied."""

    command: tuple[str, ...]
    changes: tuple[str, ...]
    # How far its trial ran, and why it was chosen.
    reached: str
    evidence: str
    suspects: tuple[str, ...]
    # False if only the command differs.
    changes_files: bool


@dataclass(frozen=True, slots=True, kw_only=True)
class TrialInfo:
    """One set of changes that `cure` tried."""

    changes: tuple[str, ...]
    suspect: str
    outcome: str
    error: str | None
    # What it printed for `lower` or `higher`.
    figure: float | None
    seconds: float


@dataclass(frozen=True, slots=True, kw_only=True, repr=False)
class CureReport(Report):
    """The result of `cure`. The findings are those of the unchanged command."""

    cures: tuple[Cure, ...]
    # Changes that passed with nothing to choose among them, or only with another checkpoint.
    rivals: tuple[Cure, ...]
    trials: tuple[TrialInfo, ...]
    # How far the unchanged command ran, if it did not fail.
    reached: str | None
    # What it printed for `lower` or `higher`.
    figure: float | None
    # The number of changes that the budget had no time for.
    untried: int
    # What `apply` did. None if it was not asked for, or had no cure to apply.
    applied: tuple[str, ...] | None = None
    seconds: float = 0

    @property
    def exit_status(self) -> int:
        return 0 if self.applied is not None or (self.ok and not self.cures) else 1

    def _summary(self) -> tuple[str, Iterable[Row]]:
        title, rows = Report._summary(self)
        cures = [("", "cure", "", list_text(cure.changes)) for cure in self.cures]
        return f"{title}, {count_text(len(self.trials), 'trial')}", (*cures, *rows)
