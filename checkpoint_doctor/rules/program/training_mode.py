"""A loaded model that is run without `eval()`."""

from collections.abc import Collection

from checkpoint_doctor.core.findings import Severity, Side
from checkpoint_doctor.core.text import list_text
from checkpoint_doctor.rules.interface import Diagnosis, Rule, nothing_alone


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
    nothing_alone,
    summary="The program runs a loaded model without calling eval()",
    what="`run` finds it where a Dropout or BatchNorm layer is called after a load, and the "
    "program neither sets the mode nor makes an optimizer. It is an info unless gradients are off.",
    consequence="Nothing fails. The outputs differ from call to call, or with the batch.",
    example="model.load_state_dict(torch.load(path))\nwith torch.no_grad():\n    model(batch)",
    repair="None.",
)
