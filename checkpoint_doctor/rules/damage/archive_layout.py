"""Archives that were unzipped, zipped again or compressed."""

from checkpoint_doctor.core.defects import Fault
from checkpoint_doctor.rules.interface import Rule, defects_of

RULE = Rule(
    "archive-layout",
    defects_of(Fault.ARCHIVE_LAYOUT),
    summary="The archive was unzipped, zipped again or compressed",
    symptoms=(
        "is not in a subdirectory",
        "is a directory",
        "failed locating file",
        'hasrecord("version")',
    ),
)
