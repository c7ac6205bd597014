"""Keys that share memory, which safetensors refuses to save."""

from collections.abc import Sequence

from checkpoint_doctor.core.findings import Severity, Side
from checkpoint_doctor.core.steps import safe
from checkpoint_doctor.core.text import list_text
from checkpoint_doctor.rules.interface import Diagnosis, Rule, checked_elsewhere


def diagnosis(sharers: Sequence[Sequence[str]]) -> Diagnosis:
    return Diagnosis(
        Severity.ERROR,
        Side.MODEL,
        tuple(name for names in sharers for name in names),
        f"{list_text(sharers[0])} share memory, and safetensors refuses to save such tensors: "
        '"Some tensors share memory".',
        "Save with safetensors.torch.save_model(model, path), which stores a tie once; or save a "
        ".clone() of each.",
        safe("saved a copy of each tensor that shares memory", ()),
    )


RULE = Rule(
    "shared-tensors",
    checked_elsewhere,
    summary="The program saves tied tensors with safetensors",
    symptoms=("some tensors share memory",),
)
