"""The commands that can resolve a finding, and what each would cost."""

from dataclasses import dataclass
from enum import IntEnum


class Cost(IntEnum):
    """What a repair gives up, from least to most."""

    NOTHING = 0
    # The weights are kept, and what is saved beside them is not: an optimizer, an epoch.
    EXTRAS = 1
    # Tensors that are damaged already are left out.
    DAMAGED_TENSORS = 2
    # Every trained value is kept, in an arrangement that is not proved.
    GUESS = 3
    # Trained values are dropped, rounded or replaced.
    LOSS = 4


@dataclass(frozen=True, slots=True)
class Way:
    """A command that gets the user further. Its input, output and model are filled in later."""

    options: tuple[str, ...] = ()
    cost: Cost = Cost.NOTHING
    command: str = "fix"
    # Another checkpoint to give it, such as the folder that a shard belongs to.
    path: str | None = None
