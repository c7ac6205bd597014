"""A file that holds only part of a checkpoint."""

from dataclasses import dataclass

from checkpoint_doctor.core.defects import Defect, Fault, Remedy
from checkpoint_doctor.core.ways import Way


@dataclass(frozen=True, slots=True, kw_only=True)
class Piece:
    """What is known of the whole that a file belongs to."""

    # Ends the sentence "This is ...".
    what: str
    # How to get the whole.
    hint: str
    # The other pieces that should be beside it and are not, by name or in words.
    absent: tuple[str, ...] = ()
    # Whether anything states how many pieces there are.
    counted: bool = True
    # One process can resume from its own piece, even if the others are on other machines.
    of_one_rank: bool = False
    # Whether `check` met it among other files. If not, the user named it as the checkpoint.
    among_others: bool = False
    keys: tuple[str, ...] = ()
    # The classes that its own loader expects in the pickle.
    own_globals: frozenset[str] = frozenset()
    # Where the whole can be opened.
    whole_path: str | None = None

    @property
    def message(self) -> str:
        return self.as_defect().message

    def ways(self, command: str) -> tuple[Way, ...]:
        return (Way(command=command, path=self.whole_path),) if self.whole_path else ()

    def as_defect(self) -> Defect:
        """Return what stands in the way of a repair, whose result would pass for the whole."""
        if self.absent:
            others = "Not found beside it: {absent}."
        elif self.counted:
            others = "The other pieces are beside it."
        else:
            others = "No piece is known to be absent, but the format cannot show if more exist."
        return Defect(
            Fault.PIECE,
            "This is {what}, not a whole checkpoint. " + others,
            f"{self.hint} `fix --salvage` writes what this piece holds.",
            remedy=Remedy.SALVAGE,
            ways=self.ways("fix"),
            measured={"what": self.what, "absent": list(self.absent)},
        )
