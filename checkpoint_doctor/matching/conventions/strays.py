"""What the loader objects to under names that no tensor of the file has."""

from collections.abc import Iterator

from checkpoint_doctor.core.ways import Cost, Way
from checkpoint_doctor.matching.claims import Claim
from checkpoint_doctor.matching.conventions.interface import Convention
from checkpoint_doctor.matching.ledger import Ledger
from checkpoint_doctor.matching.shapes import (
    SIZE_SYMPTOM,
)


def claims(ledger: Ledger) -> Iterator[Claim]:
    loader = ledger.model.loader
    if ledger.other_entries:
        yield Claim(
            rule="unexpected-key",
            severity=loader.unexpected_severity,
            moves=ledger.stuck(ledger.other_entries),
            message=f"Beside the weights are entries that the model lacks. {loader.on_unexpected}",
            hint="`fix --extract` writes the weights alone.",
            ways=(Way(("--extract",), Cost.EXTRAS),),
        )
    if names := sorted(ledger.mismatched - ledger.held.keys()):
        yield Claim(
            rule="shape-mismatch",
            moves=ledger.stuck(names),
            message="After the loader's own renaming, the file's tensors have other shapes. "
            + SIZE_SYMPTOM,
            hint="Build the model as it was when the file was saved.",
        )


CONVENTION = Convention(claims)
