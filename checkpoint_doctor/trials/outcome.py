"""What one run of a command showed."""

from dataclasses import dataclass
from enum import StrEnum

from checkpoint_doctor.core.findings import Finding, Severity
from checkpoint_doctor.core.results.files import FileReport
from checkpoint_doctor.core.text import shorten
from checkpoint_doctor.files.credentials import without_credentials
from checkpoint_doctor.patching.cures import SourceFix
from checkpoint_doctor.rules.registry import GROUPS
from checkpoint_doctor.watching.observed import Misfit, Observed

_OF_THE_FIT = {rule.name for rule in GROUPS["Fit to the model"]} - {"optimizer-mismatch"}


class Ending(StrEnum):
    EXITED = "exited"
    # It had run well past its loads, and would have gone on.
    SHOWED_ENOUGH = "showed enough"
    OUT_OF_TIME = "ran out of time"
    OUT_OF_MEMORY = "ran out of memory"
    # It was about to unpickle a file that might run code.
    REFUSED_A_FILE = "was refused a file"


@dataclass(frozen=True, slots=True, kw_only=True)
class Limits:
    seconds: float
    # A run may be stopped once it has made this many steps or calls, and gone on for this long.
    least_progress: int = 3
    seconds_after_progress: float | None = None


@dataclass(frozen=True, slots=True, kw_only=True)
class Outcome:
    ending: Ending
    # None unless it exited by itself.
    status: int | None
    seconds: float
    # The end of what it wrote to stdout and stderr.
    output: str
    files: tuple[FileReport, ...]
    observed: Observed
    # The changes to source that its findings come with.
    source_cures: tuple[SourceFix, ...] = ()

    @property
    def findings(self) -> list[Finding]:
        return [finding for file in self.files for finding in file.findings]

    @property
    def alarms(self) -> list[Finding]:
        return [finding for finding in self.findings if finding.severity is not Severity.INFO]

    @property
    def misfits(self) -> list[Misfit]:
        """Those that an alarm is about. The program may have dealt with others itself."""
        alarmed = {
            file.path
            for file in self.files
            if any(f.rule in _OF_THE_FIT and f.severity is not Severity.INFO for f in file.findings)
        }
        program = self.files[-1].path
        return [misfit for misfit in self.observed.misfits if (misfit.path or program) in alarmed]

    @property
    def ran_through(self) -> bool:
        return self.ending is Ending.SHOWED_ENOUGH or self.status == 0

    @property
    def was_tested(self) -> bool:
        return self.ending in (Ending.EXITED, Ending.SHOWED_ENOUGH)

    @property
    def last_error(self) -> str:
        """Its uncaught error, or else the last line that it printed."""
        failures, lines = self.observed.failures, self.output.strip().splitlines()
        text = f"{failures[0].kind}: {failures[0].text}" if failures else "".join(lines[-1:])
        return shorten(without_credentials(" ".join(text.split())), 300)
