"""Keys that the loader rejects, and that are not among the file's tensors."""

from collections.abc import Iterator

from checkpoint_doctor.core.ways import Cost, Way
from checkpoint_doctor.matching.buffers import BufferKind, UnmatchedBuffers
from checkpoint_doctor.matching.claims import Claim
from checkpoint_doctor.matching.ledger import KeyLedger
from checkpoint_doctor.matching.shapes import OtherShapes, ShapeDifference


def claims(ledger: KeyLedger) -> Iterator[Claim]:
    loader = ledger.model.loader
    if ledger.other_entries:
        yield Claim(
            rule="unexpected-key",
            severity=loader.unexpected_severity,
            moves=ledger.stuck(ledger.other_entries),
            facts=UnmatchedBuffers(buffers=BufferKind.NOT_TENSORS),
            ways=(Way(extract=True, cost=Cost.EXTRAS),),
        )
    if names := sorted(ledger.mismatched - ledger.held.keys()):
        yield Claim(
            rule="shape-mismatch",
            moves=ledger.stuck(names),
            facts=OtherShapes(difference=ShapeDifference.SIZES),
        )
