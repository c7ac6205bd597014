"""Buffers that the file has, and that the model computes rather than saves."""

from collections.abc import Iterator

from checkpoint_doctor.core.ways import Cost
from checkpoint_doctor.matching.buffers import BufferKind, UnmatchedBuffers
from checkpoint_doctor.matching.claims import Claim
from checkpoint_doctor.matching.ledger import KeyLedger


def _equal_to_the_models(ledger: KeyLedger, names: list[str]) -> dict[str, bool | None]:
    equal: dict[str, bool | None] = dict.fromkeys(names)
    if ledger.values is not None and names:
        built = ledger.builder.fresh(names) if ledger.builder.has_values else {}
        for name in names:
            view = ledger.held[name].view
            if name in built:
                equal[name] = ledger.values.equal(view, built[name])
            elif name.endswith("position_ids") and ledger.values.counts_up(view):
                equal[name] = True
    return equal


def claims(ledger: KeyLedger) -> Iterator[Claim]:
    loader = ledger.model.loader
    equal = _equal_to_the_models(
        ledger, [n for n in ledger.extra if n in ledger.model.non_persistent]
    )
    for proved in (True, False):
        if names := [name for name in equal if bool(equal[name]) is proved]:
            yield Claim(
                rule="unexpected-key",
                severity=loader.unexpected_severity,
                moves=tuple(ledger.move([name], {}) for name in names),
                facts=UnmatchedBuffers(
                    buffers=BufferKind.NON_PERSISTENT, values_are_equal=equal[names[0]]
                ),
                action="dropped a buffer that the model computes",
                cost=Cost.NOTHING if proved and loader.strict else Cost.LOSS,
            )
