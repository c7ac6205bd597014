"""Archives that were unzipped, zipped again or compressed."""

from checkpoint_doctor.core.defects import Fault
from checkpoint_doctor.rules.interface import Rule, defects_of

RULE = Rule(
    "archive-layout",
    defects_of(Fault.ARCHIVE_LAYOUT),
    summary="The archive was unzipped, zipped again or compressed",
    what="torch's zip has one top folder, and stores each tensor uncompressed at an offset that "
    "can be computed. Other zip tools keep none of that.",
    consequence="Loading fails; or it works, but `mmap=True` silently gives wrong values.",
    example="A browser unpacked model.pt on download, and someone zipped the folder again.",
    repair="Safe: the archive is rebuilt in torch's own layout.",
    symptoms=(
        "is not in a subdirectory",
        "is a directory",
        "failed locating file",
        'hasrecord("version")',
    ),
)
