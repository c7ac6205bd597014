"""Values stored with their most significant byte first."""

from collections.abc import Iterator

from checkpoint_doctor.core.findings import Severity, Side
from checkpoint_doctor.core.steps import (
    REWRITE,
    safe,
)
from checkpoint_doctor.rules.interface import Diagnosis, Rule, Subject, keys_of


def check(subject: Subject) -> Iterator[Diagnosis]:
    tensors = [t for t in subject.dense if t.view.storage is not None and t.view.storage.big_endian]
    if not tensors:
        return
    if subject.format.gives == "arrays":
        severity = Severity.WARNING
        outcome = (
            'torch.from_numpy refuses them: "byte order different from the native byte order".'
        )
    else:
        severity, outcome = Severity.INFO, "torch.load swaps them; most other readers do not."
    yield Diagnosis(
        severity,
        Side.FILE,
        keys_of(tensors),
        f"The values are big-endian. {outcome}",
        "`fix` writes the same values little-endian.",
        safe("converted to little-endian", [REWRITE]),
    )


RULE = Rule(
    "byte-order",
    check,
    summary="Values are stored big-endian",
    symptoms=("byte order different from the native",),
)
