"""Keys that one argument of a layer adds or removes."""

import re

from checkpoint_doctor.tracebacks.answer import Answer, Fault
from checkpoint_doctor.tracebacks.differences import Differences

# What every key that differs must look like, what that is, and the argument that decides it.
_OPTIONS = (
    (r"(^|\.)(weight|bias)_[ih]h_l[1-9]\d*(_reverse)?$", "further recurrent layers", "num_layers"),
    (r"(^|\.)(weight|bias)_[ih]h_l\d+_reverse$", "a backward direction", "bidirectional"),
    (
        r"\.(running_mean|running_var|num_batches_tracked)$",
        "running statistics",
        "kind of norm and track_running_stats",
    ),
    (r"(^|\.)bias$", "a bias in some layers", "bias arguments"),
)


def option_cause(found: Differences) -> Answer | None:
    if bool(found.missing) == bool(found.unexpected) or found.misfits or found.is_elided:
        return None
    for pattern, what, argument in _OPTIONS:
        if (
            found.has_start
            and len(found.keys) > 1
            and all(re.search(pattern, k) for k in found.keys)
        ):
            return Answer(
                f"Only the {'model' if found.missing else 'file'} has {what} ({found.keys[0]}).",
                Fault.PAIRING,
                f"Build the model with the {argument} of the training. With strict=False it would "
                "compute something else.",
                ("missing-key" if found.missing else "unexpected-key",),
            )
    return None
