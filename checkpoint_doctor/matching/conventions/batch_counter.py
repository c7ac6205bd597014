"""BatchNorm's `num_batches_tracked`, which filters of state dicts tend to lose."""

from collections.abc import Iterator

from checkpoint_doctor.core.steps import formula
from checkpoint_doctor.core.ways import Cost
from checkpoint_doctor.matching.buffers import BufferKind, UnmatchedBuffers
from checkpoint_doctor.matching.claims import Claim
from checkpoint_doctor.matching.ledger import KeyLedger


def claims(ledger: KeyLedger) -> Iterator[Claim]:
    counters = [
        wanted
        for name in ledger.missing
        if name.endswith("num_batches_tracked")
        and name.replace("num_batches_tracked", "running_mean") not in ledger.missing
        and (wanted := ledger.model.tensors.get(name))
    ]
    if counters:
        matters = any(wanted.counts_batches for wanted in counters)
        yield Claim(
            rule="missing-key",
            moves=tuple(
                ledger.move([], {w.name: formula("constant", values=0, dtype=w.dtype.name)})
                for w in counters
            ),
            facts=UnmatchedBuffers(
                buffers=BufferKind.ABSENT_USED_COUNTER if matters else BufferKind.ABSENT_COUNTER
            ),
            action="added the counter as 0",
            cost=Cost.LOSS if matters else Cost.NOTHING,
        )
