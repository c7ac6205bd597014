"""A model whose config names a quantizer, which replaces layers while it loads.

Each quantizer has names of its own and need not be installed, so any unknown key may be one of its.
"""

from collections.abc import Iterable

from checkpoint_doctor.matching.claims import Claim
from checkpoint_doctor.matching.ledger import KeyLedger
from checkpoint_doctor.matching.quantized import holder


def claims(ledger: KeyLedger) -> Iterable[Claim]:
    if ledger.model.quantized:
        foreign = ledger.foreign()
        layers = set(map(holder, foreign))
        matrices = (name for name, t in ledger.model.tensors.items() if len(t.shape or ()) > 1)
        # Nothing is wrong with these, so there is nothing to report.
        ledger.close(
            [
                *foreign,
                *ledger.other_entries,
                *(name for name in matrices if holder(name) in layers),
            ]
        )
    return ()
