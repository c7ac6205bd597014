"""What a convention is made of."""

from collections.abc import Callable, Iterable
from typing import NamedTuple

from checkpoint_doctor.matching.claims import Claim
from checkpoint_doctor.matching.ledger import Ledger


class Spelling(NamedTuple):
    """Two names for the very same tensor, so that a rename is proved."""

    # Returns the one name for both. It leaves any other name as it is.
    usual: Callable[[str], str]
    # The start of the finding's message.
    cause: str
    # Whether a module with the other name has a hook that takes the usual one.
    accepted: bool = False


class Convention(NamedTuple):
    # Each claim is settled before the next is asked for, so no key is claimed twice.
    claims: Callable[[Ledger], Iterable[Claim]] | None = None
    spelling: Spelling | None = None
