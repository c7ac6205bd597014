"""Files that check could not read."""

from checkpoint_doctor.core.defects import Fault
from checkpoint_doctor.rules.interface import Rule, defects_of

RULE = Rule(
    "unreadable",
    defects_of(Fault.UNREADABLE),
    summary="A file could not be read",
    what="`check` goes on after a broken link, a missing permission or a failed request, and "
    "reports it here. The other commands exit 2.",
    consequence="Nothing is known about the file, so the gate does not pass it.",
    example="A link into a cache that was cleaned.",
    repair="None.",
    symptoms=("permission denied",),
)
