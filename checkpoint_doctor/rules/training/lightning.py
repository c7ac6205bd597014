"""What Lightning needs of a file to go on training from it."""

import re
from collections.abc import Iterator

from checkpoint_doctor.core.index import Checkpoint
from checkpoint_doctor.rules.interface import Diagnosis
from checkpoint_doctor.rules.training.resume_facts import lacking

_VERSION = "pytorch-lightning_version"
# For files from before 1.6, Lightning makes `loops` from `global_step` and `epoch`.
_BEFORE_LOOPS = re.compile(r"\W*(0|1\.[0-5])\.")


def is_lightning(checkpoint: Checkpoint) -> bool:
    return _VERSION in checkpoint.extras


def for_lightning(checkpoint: Checkpoint) -> Iterator[Diagnosis]:
    entries = checkpoint.groups[""].others
    if absent := [key for key in ("optimizer_states", "lr_schedulers") if key not in entries]:
        yield lacking("lightning-entries", *absent)
        return
    if _is_empty(checkpoint, "optimizer_states"):
        yield lacking("lightning-optimizer", "optimizer_states")
    elif _is_empty(checkpoint, "lr_schedulers") and any(
        "initial_lr" in optimizer.settings for optimizer in checkpoint.optimizers
    ):
        yield lacking("lightning-scheduler", "lr_schedulers")
    if not _BEFORE_LOOPS.match(checkpoint.extras[_VERSION]) and (
        "loops" not in entries or _is_empty(checkpoint, "loops")
    ):
        yield lacking("lightning-loops", "loops")


def _is_empty(checkpoint: Checkpoint, key: str) -> bool:
    return checkpoint.extras.get(key) in ("[]", "()", "{}", "None")
