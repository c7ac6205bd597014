"""A loaded model that is run without `eval()`."""

from collections.abc import Collection

from checkpoint_doctor.core.findings import Severity, Side
from checkpoint_doctor.core.text import list_text
from checkpoint_doctor.rules.interface import Diagnosis, Rule, checked_elsewhere


def diagnosis(kinds: Collection[str], *, without_gradients: bool) -> Diagnosis:
    return Diagnosis(
        Severity.WARNING if without_gradients else Severity.INFO,
        Side.MODEL,
        (),
        "The model is run in training mode after this load, by a program that does not train it. "
        f"Its {list_text(kinds)} layers then give outputs that are random or depend on the batch, "
        "as if the weights were wrong. A state dict does not hold the mode.",
        "Call `model.eval()` after the load. If training mode is meant, call `model.train()`.",
    )


RULE = Rule(
    "training-mode",
    checked_elsewhere,
    summary="The program runs a loaded model without calling eval()",
)
