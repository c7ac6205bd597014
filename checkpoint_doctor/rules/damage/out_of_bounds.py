"""Views and names that reach outside where they belong."""

from checkpoint_doctor.core.defects import Fault
from checkpoint_doctor.rules.interface import Rule, defects_of

RULE = Rule(
    "out-of-bounds",
    defects_of(Fault.OUT_OF_BOUNDS),
    summary="A view or an archive entry reaches outside where it belongs",
    symptoms=(
        "resize storage that is not resizable",
        "out of bounds for storage",
        "size calculation overflowed",
    ),
)
