"""A finding about a program, before it is worded."""

from dataclasses import dataclass, replace

from checkpoint_doctor.core.findings import Location
from checkpoint_doctor.patching.cures import SourceFix
from checkpoint_doctor.rules.interface import Diagnosis


@dataclass(frozen=True, slots=True)
class Item:
    """A diagnosis, with the lines that it is about and the changes that would mend them."""

    rule: str
    diagnosis: Diagnosis
    cures: tuple[SourceFix, ...] = ()
    # Whether it is the same finding, whichever keys it has this time.
    keys_vary: bool = False

    def at(self, *places: Location) -> "Item":
        every = tuple(dict.fromkeys([*places, *self.diagnosis.locations]))
        return replace(self, diagnosis=self.diagnosis._replace(locations=every))
