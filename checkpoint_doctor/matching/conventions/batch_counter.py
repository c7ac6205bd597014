"""BatchNorm's `num_batches_tracked`, which filters of state dicts tend to lose."""

from collections.abc import Iterator

from checkpoint_doctor.core.steps import formula
from checkpoint_doctor.core.ways import Cost
from checkpoint_doctor.matching.claims import Claim
from checkpoint_doctor.matching.conventions.interface import Convention
from checkpoint_doctor.matching.ledger import Ledger


def claims(ledger: Ledger) -> Iterator[Claim]:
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
            message="BatchNorm's counter of batches is absent, although `_metadata` promises it. "
            + ledger.model.loader.on_missing,
            hint="With momentum=None the counter weighs the average, so only `fix --unsafe` sets "
            "it to 0."
            if matters
            else "`fix --model` adds it as 0, which changes no output.",
            action="added the counter as 0",
            cost=Cost.LOSS if matters else Cost.NOTHING,
        )


CONVENTION = Convention(claims)
