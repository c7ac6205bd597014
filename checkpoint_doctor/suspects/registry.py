"""Every suspect. To add one, write its file and list it here. Equal evidence goes in this order."""

from checkpoint_doctor.suspects import (
    added_tokens,
    choices,
    commented_out,
    devices,
    history,
    input_scale,
    layouts,
    loader,
    other_files,
    pickled_classes,
    records,
    repairs,
    sizes,
    training_call,
    variants,
    witnessed,
)
from checkpoint_doctor.suspects.interface import Suspect

SUSPECTS: tuple[Suspect, ...] = (
    records.SUSPECT,
    devices.SUSPECT,
    layouts.SUSPECT,
    loader.SUSPECT,
    pickled_classes.SUSPECT,
    witnessed.SUSPECT,
    input_scale.SUSPECT,
    added_tokens.SUSPECT,
    choices.SUSPECT,
    variants.SUSPECT,
    commented_out.SUSPECT,
    training_call.SUSPECT,
    other_files.SUSPECT,
    history.SUSPECT,
    repairs.SUSPECT,
    sizes.SUSPECT,
)
