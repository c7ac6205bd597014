"""What Lightning needs of a file to go on training from it."""

import re
from collections.abc import Iterator

from checkpoint_doctor.core.findings import Severity, Side
from checkpoint_doctor.core.index import Checkpoint
from checkpoint_doctor.core.text import list_text
from checkpoint_doctor.rules.interface import Diagnosis

_VERSION = "pytorch-lightning_version"
# For files from before 1.6, Lightning makes `loops` from `global_step` and `epoch`.
_BEFORE_LOOPS = re.compile(r"\W*(0|1\.[0-5])\.")
_HINT = "Resume from another checkpoint. From this one, `load_from_checkpoint` starts a new run."


def is_lightning(checkpoint: Checkpoint) -> bool:
    return _VERSION in checkpoint.extras


def for_lightning(checkpoint: Checkpoint) -> Iterator[Diagnosis]:
    entries = checkpoint.groups[""].others
    if absent := [key for key in ("optimizer_states", "lr_schedulers") if key not in entries]:
        yield _lacks(
            list_text(absent),
            'fails with "checkpoint contains only the model", as after `save_weights_only=True`',
        )
        return
    if _is_empty(checkpoint, "optimizer_states"):
        yield _lacks("an optimizer's state", "goes on in silence with a fresh optimizer")
    elif _is_empty(checkpoint, "lr_schedulers") and any(
        "initial_lr" in optimizer.settings for optimizer in checkpoint.optimizers
    ):
        yield _lacks("the scheduler that its optimizer had", "starts the schedule again")
    if not _BEFORE_LOOPS.match(checkpoint.extras[_VERSION]) and (
        "loops" not in entries or _is_empty(checkpoint, "loops")
    ):
        yield _lacks("`loops`", "counts epochs and steps from 0 again, or fails")


def _is_empty(checkpoint: Checkpoint, key: str) -> bool:
    return checkpoint.extras.get(key) in ("[]", "()", "{}", "None")


def _lacks(what: str, effect: str) -> Diagnosis:
    message = f"This Lightning checkpoint lacks {what}. `fit(ckpt_path=...)` {effect}."
    return Diagnosis(Severity.ERROR, Side.FILE, (), message, _HINT)
