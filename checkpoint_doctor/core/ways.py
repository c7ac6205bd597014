"""The commands that can resolve a finding, and what each would cost."""

from collections.abc import Mapping
from dataclasses import dataclass, field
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


@dataclass(frozen=True, slots=True, kw_only=True)
class Way:
    """A command that gets the user further. Its input, output and model are filled in later."""

    cost: Cost = Cost.NOTHING
    command: str = "fix"
    # Another checkpoint to give it, such as the folder that a shard belongs to.
    path: str | None = None
    # The keywords of the same names. A cost of GUESS or more implies `unsafe`.
    extract: bool = False
    drop: tuple[str, ...] = ()
    map_location: str | None = None
    key: str | None = None
    model_args: Mapping[str, object] | None = field(default=None, hash=False)

    @property
    def keywords(self) -> dict[str, object]:
        """The keywords of the command that differ from their defaults."""
        given = {
            "model_args": self.model_args,
            "extract": self.extract or None,
            "unsafe": self.cost >= Cost.GUESS or None,
            "drop": self.drop or None,
            "map_location": self.map_location,
            "key": self.key,
        }
        return {name: value for name, value in given.items() if value is not None}
