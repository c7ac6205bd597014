"""Files that ask for more than any real checkpoint does."""

from checkpoint_doctor.core.defects import Fault
from checkpoint_doctor.rules.interface import Rule, defects_of

RULE = Rule(
    "over-limit",
    defects_of(Fault.OVER_LIMIT),
    summary="The file is past one of ckpt-doctor's limits",
    what="Pickle size and depth, tensor count, rank, header size and decompressed size are "
    "bounded, far above what real checkpoints need.",
    consequence="The file was not examined. Loading it may exhaust memory.",
    example="A gzip of a few megabytes that expands to a terabyte.",
    repair="None.",
)
