"""Files that are something else."""

from checkpoint_doctor.core.defects import Fault
from checkpoint_doctor.rules.interface import Rule, defects_of

RULE = Rule(
    "not-a-checkpoint",
    defects_of(Fault.NOT_A_CHECKPOINT),
    summary="The file is something else",
    symptoms=(
        "invalid load key",
        "header too large",
        "headertoolarge",
        "header too small",
        "eoferror",
        "unsupported operand",
    ),
)
