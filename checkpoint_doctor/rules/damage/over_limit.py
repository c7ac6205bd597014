"""Files that ask for more than any real checkpoint does."""

from checkpoint_doctor.core.defects import Fault
from checkpoint_doctor.rules.interface import Rule, defects_of

RULE = Rule(
    "over-limit",
    defects_of(Fault.OVER_LIMIT),
    summary="The file is past one of ckpt-doctor's limits",
)
