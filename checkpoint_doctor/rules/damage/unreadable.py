"""Files that check could not read."""

from checkpoint_doctor.core.defects import Fault
from checkpoint_doctor.rules.interface import Rule, defects_of

RULE = Rule(
    "unreadable",
    defects_of(Fault.UNREADABLE),
    summary="A file could not be read",
    symptoms=("permission denied",),
)
