"""Weights that the program loads, and then initialises again."""

from checkpoint_doctor.core.findings import Location, Severity, Side
from checkpoint_doctor.rules.interface import Diagnosis, Rule, nothing_alone


def diagnosis(names: tuple[str, ...], kept: str, load: Location, is_head: bool) -> Diagnosis:
    message = (
        f"These were loaded at {load}, and then initialised again before any training. {kept} of "
        "the loaded parameters keep the file's values."
    )
    if is_head:
        hint = "Nothing to do, if the head is meant to start afresh."
        return Diagnosis(Severity.INFO, Side.MODEL, names, message, hint)
    hint = "Initialise the model before loading, or only the layers that are new."
    return Diagnosis(Severity.ERROR, Side.MODEL, names, message, hint)


RULE = Rule(
    "reinitialized-weights",
    nothing_alone,
    summary="The program initialises weights again after loading them",
    what="`run` finds it where `torch.nn.init`, `reset_parameters()` or a call such as `normal_()` "
    "overwrites a whole parameter that came from a file. A fresh head is an info.",
    consequence="Nothing fails. Training starts from random values, and not from the file's.",
    example="self.backbone.load_state_dict(torch.load(path))\nself.apply(init_weights)",
    repair="None: only the program's author knows which layers are meant.",
)
