"""What keeps training from going on from a checkpoint where it stopped."""

from typing import Literal

from checkpoint_doctor.bundles.side_files import TRAINER_STATE
from checkpoint_doctor.core.facts import Facts, Reader, Words
from checkpoint_doctor.core.findings import Severity, Side
from checkpoint_doctor.core.text import count_text, list_text
from checkpoint_doctor.rules.interface import Diagnosis

_RESTORE = "Restore it from a copy of this checkpoint, or resume from an earlier one."
_ANOTHER = "Resume from another checkpoint. From this one, `load_from_checkpoint` starts a new run."

Lack = Literal[
    "weights",
    "weights-beside-optimizer",
    "optimizer",
    "optimizer-entries",
    "random-state",
    "trainer-state",
    "trainer-files",
    "accelerate-files",
    "lightning-entries",
    "lightning-optimizer",
    "lightning-scheduler",
    "lightning-loops",
]
# `{}` stands for the names.
_WORDS: dict[Lack, tuple[str, str]] = {
    "weights": (
        "The folder holds no weights.",
        "Resume from an earlier checkpoint, and move this folder away, since a trainer takes the "
        "newest by its name.",
    ),
    "weights-beside-optimizer": (
        "There is an optimizer's state, but no weights.",
        "Give the whole folder.",
    ),
    "optimizer": (
        "{} holds no optimizer's state. Training can start anew from the weights, but not go on "
        "where it stopped.",
        "Give it to your trainer as the weights to start from. In your own runs, save "
        "`optimizer.state_dict()` with the weights, or beside them in a file with the same step in "
        "its name.",
    ),
    "optimizer-entries": (
        "{} holds no optimizer's state: it lacks `state` or `param_groups`.",
        _RESTORE,
    ),
    "random-state": (
        "Without {}, training resumes with other random numbers for shuffling and dropout.",
        "Restore the random state if the run must be reproducible.",
    ),
    "trainer-state": ("{} is absent, and resuming fails without it.", _RESTORE),
    "trainer-files": (
        "Without {}, the Trainer silently resumes with a fresh optimizer and the learning rate's "
        "schedule at its start; under DeepSpeed it finds no valid checkpoint.",
        f"{_RESTORE} `save_only_model=True` leaves these out.",
    ),
    "accelerate-files": ("Accelerate's load_state fails without {}.", _RESTORE),
    "lightning-entries": (
        "This Lightning checkpoint lacks {}, so `fit(ckpt_path=...)` fails.",
        f"{_ANOTHER} `save_weights_only=True` leaves these out.",
    ),
    "lightning-optimizer": (
        "`{}` is empty, so `fit(ckpt_path=...)` silently goes on with a fresh optimizer.",
        _ANOTHER,
    ),
    "lightning-scheduler": (
        "`{}` is empty although the optimizer had a scheduler, so `fit(ckpt_path=...)` starts the "
        "schedule again.",
        _ANOTHER,
    ),
    "lightning-loops": (
        "Without `{}`, `fit(ckpt_path=...)` counts epochs and steps from 0 again, or fails.",
        _ANOTHER,
    ),
}


class LacksForResuming(Facts):
    """Something that resuming needs is absent. `names` are the files or entries concerned."""

    rules = ("cannot-resume",)
    told_apart_by = ("lacks",)
    lacks: Lack
    names: tuple[str, ...]

    def words(self, reader: Reader) -> Words:
        message, hint = _WORDS[self.lacks]
        return Words(message.format(list_text(self.names)), hint)


class UnusableProgress(Facts):
    """trainer_state.json has the parser's `error` or, without one, no whole `global_step`."""

    rules = ("cannot-resume",)
    error: str | None

    def words(self, reader: Reader) -> Words:
        problem = self.error or "`global_step` is absent or not a whole number"
        return Words(
            f"{TRAINER_STATE} cannot be used: {problem}. The Trainer cannot resume from it.",
            _RESTORE,
        )


class StepsDisagree(Facts):
    """trainer_state.json is from `step`, and these files have counted other steps."""

    rules = ("cannot-resume",)
    step: int
    counts: dict[str, int]

    def words(self, reader: Reader) -> Words:
        steps = list_text(f"{name} is from step {count:,}" for name, count in self.counts.items())
        return Words(f"{TRAINER_STATE} is from step {self.step:,}, but {steps}.", _RESTORE)


class SkippedByTrainer(Facts):
    """The Trainer of this transformers `version` skips these parameters, or `doubt` remains."""

    rules = ("cannot-resume",)
    told_apart_by = ("version", "doubt")
    # Empty if no transformers could be asked.
    version: str
    skipped: tuple[str, ...]
    doubt: str

    def words(self, reader: Reader) -> Words:
        if not self.skipped:
            return Words(
                f"Whether the Trainer restores every weight is not known: {self.doubt}.",
                "--model with the class that was trained can tell."
                if self.version
                else "Name the environment that you train in with --python.",
            )
        return Words(
            f"The Trainer of transformers {self.version} does not restore "
            f"{count_text(len(self.skipped), 'parameter')} ({list_text(self.skipped, 3)}): the "
            "file holds them under other names, which only from_pretrained translates. It trains "
            "on from the values that the model was given.",
            "Load the model with from_pretrained from this folder, and resume with that model.",
        )


def lacking(lacks: Lack, *names: str, severity: Severity = Severity.ERROR) -> Diagnosis:
    return Diagnosis(severity, Side.FILE, (), facts=LacksForResuming(lacks=lacks, names=names))
