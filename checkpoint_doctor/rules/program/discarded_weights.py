"""Weights that are loaded into one instance of a model, while another instance runs."""

from checkpoint_doctor.core.findings import Severity, Side
from checkpoint_doctor.rules.interface import Diagnosis, Rule, nothing_alone


def diagnosis(name: str) -> Diagnosis:
    return Diagnosis(
        Severity.ERROR,
        Side.MODEL,
        (),
        f"The weights were loaded into a {name} that was thrown away before it ran. The {name} "
        "that runs does not have them.",
        "Keep what the loader returns, as in `model = Model.from_pretrained(path)`. Such a method "
        "makes a new model, and does not change the one that it is called on.",
    )


RULE = Rule(
    "discarded-weights",
    nothing_alone,
    summary="The program loads one instance of its model, and runs another",
    what="`run` finds it at the first call after a load: the loaded model has been freed, and one "
    "of its class with other values runs, in a program that makes no optimizer.",
    consequence="Nothing fails. The model answers with its random weights.",
    example="model = Model(config)\nmodel.from_pretrained(path)  # returns the loaded one",
    repair="None.",
)
