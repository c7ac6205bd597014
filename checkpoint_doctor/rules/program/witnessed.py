"""The facts that the witnesses in a running program send."""

from collections.abc import Sequence

from checkpoint_doctor.core.facts import Facts
from checkpoint_doctor.core.findings import Location, Severity


class Witnessed(Facts):
    """A subclass is known to the probe by its kind, and has the fields that the witness sends."""

    def severity(self) -> Severity:
        return Severity.WARNING

    def is_meant(self, lines: Sequence[Location]) -> bool:
        """Tell whether the source at these lines shows that the program does so by design."""
        return False
