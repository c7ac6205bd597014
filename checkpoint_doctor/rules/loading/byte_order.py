"""Values stored with their most significant byte first."""

from collections.abc import Iterator

from checkpoint_doctor.core.facts import Facts, Reader, Words
from checkpoint_doctor.core.findings import Severity, Side
from checkpoint_doctor.core.steps import REWRITE, safe
from checkpoint_doctor.rules.interface import Diagnosis, Rule, Subject, keys_of


class BigEndian(Facts):
    """These tensors are stored big-endian. With `are_arrays`, NumPy loads them and not torch."""

    rules = ("byte-order",)
    are_arrays: bool

    def words(self, reader: Reader) -> Words:
        outcome = (
            "torch.from_numpy refuses them."
            if self.are_arrays
            else "torch.load swaps them; most other readers do not."
        )
        return Words(
            f"The values are big-endian. {outcome}", "`fix` writes the same values little-endian."
        )


def check(subject: Subject) -> Iterator[Diagnosis]:
    tensors = [t for t in subject.dense if t.view.storage is not None and t.view.storage.big_endian]
    if not tensors:
        return
    are_arrays = subject.format.gives == "arrays"
    yield Diagnosis(
        Severity.WARNING if are_arrays else Severity.INFO,
        Side.FILE,
        keys_of(tensors),
        repair=safe("converted to little-endian", [REWRITE]),
        facts=BigEndian(are_arrays=are_arrays),
    )


RULE = Rule(
    "byte-order",
    check,
    summary="Values are stored big-endian",
    symptoms=("byte order different from the native",),
)
