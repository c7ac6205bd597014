"""A program that asks for a GPU where there is none."""

from checkpoint_doctor.core.findings import Severity, Side
from checkpoint_doctor.core.steps import safe
from checkpoint_doctor.rules.interface import Diagnosis, Rule, checked_elsewhere


def diagnosis(*, moves_a_tensor: bool) -> Diagnosis:
    return Diagnosis(
        Severity.ERROR,
        Side.MODEL,
        (),
        "The program asks for a GPU, and this torch finds none: the machine has no GPU or driver, "
        "or torch was built without CUDA.",
        'Use .to(device) in place of .cuda() and "cuda", with: `device = "cuda" if '
        'torch.cuda.is_available() else "cpu"`',
        safe("left tensors on the CPU", ()) if moves_a_tensor else None,
    )


RULE = Rule(
    "missing-device",
    checked_elsewhere,
    summary="The program asks for a GPU that is not there",
    symptoms=("not compiled with cuda enabled", "found no nvidia driver", "no cuda gpus are"),
)
