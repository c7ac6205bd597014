"""A resumed run that does not go on as the uninterrupted one did."""

from enum import StrEnum

from checkpoint_doctor.core.facts import Facts, Reader, Words
from checkpoint_doctor.rules.interface import Rule, checked_elsewhere


class State(StrEnum):
    """Within one step, each may cause those after it."""

    WEIGHTS = "weights"
    OPTIMIZER = "optimizer"
    RATE = "learning-rate"
    SCALER = "scaler"
    RANDOM = "random-state"
    DATA = "data"
    OTHER = "other"


_DIFFERS = {
    State.WEIGHTS: "the weights differ",
    State.OPTIMIZER: "the optimizer's state differs",
    State.RATE: "the schedule of learning rates differs",
    State.SCALER: "the gradient scaler differs",
    State.RANDOM: "the random state differs",
    State.DATA: "the batch differs",
    State.OTHER: "these differ",
}


class StateDiffers(Facts):
    """This `state` differs first, at this `step` after the save. `values` are the uninterrupted
    and the resumed run's. `is_held` says whether the checkpoint has it, at `entry`. With
    `is_loaded`, the location is the call that loads it; otherwise, the line that reads the file."""

    rules = ("resume-differs",)
    state: State
    step: int
    rank: int | None
    values: tuple[float, float] | None
    is_held: bool | None
    entry: str | None
    is_loaded: bool

    def words(self, reader: Reader) -> Words:
        rank = "" if self.rank is None else f" on rank {self.rank}"
        values = f" ({self.values[1]:.7g} for {self.values[0]:.7g})" if self.values else ""
        message = (
            f"At step {self.step} after the save{rank}, {_DIFFERS[self.state]} from the "
            f"uninterrupted run's{values}."
        )
        if self.state is State.DATA:
            return Words(message, "Go on from the same place in the same order of the data.")
        if self.is_held is None:
            return Words(message)
        if not self.is_held:
            return Words(
                f"{message} The checkpoint does not hold that state.", "Save it, and restore it."
            )
        message += " The checkpoint holds that state" + (
            f", under `{self.entry}`." if self.entry else "."
        )
        if self.is_loaded:
            return Words(message, "See what this line loads, and what changes it afterwards.")
        return Words(message, "Restore it after the checkpoint is read.")


class NoResume(Facts):
    """The second run stopped early, with this `ending`; or, without one, read no saved file."""

    rules = ("resume-differs",)
    state: State
    ending: str | None

    def words(self, reader: Reader) -> Words:
        if self.ending is not None:
            return Words(f"Where the uninterrupted run went on, the resumed one {self.ending}.")
        return Words(
            "The second run starts afresh: it has other weights, and does not read this file.",
            "If another command resumes, give it as --resume-command, with {checkpoint} in it.",
        )


RULE = Rule(
    "resume-differs",
    checked_elsewhere,
    summary="Training that is resumed does not go on as it would have",
    command="ckpt-doctor drill -- python train.py",
)
