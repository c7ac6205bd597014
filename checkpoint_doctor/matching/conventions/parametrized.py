"""Weights that one side computes from parts, in a way that no other convention can mend."""

import re
from collections.abc import Iterator

from checkpoint_doctor.core.findings import Side
from checkpoint_doctor.core.name_table import Name, NameTable
from checkpoint_doctor.matching.claims import Claim
from checkpoint_doctor.matching.ledger import KeyLedger
from checkpoint_doctor.matching.parts import Parametrized

# What is kept in place of a weight. The group is the weight's own name.
PARTS = NameTable(
    Name(
        r"parametrizations\.(\w+)\..*$",
        "parametrizations.weight.original",
        "torch.nn.utils.parametrize",
    ),
    Name(r"(weight\w*|bias)_(?:orig|mask)$", "weight_orig", "torch.nn.utils.prune"),
    Name(r"(weight\w*|bias)_[guv]$", "weight_g", "weight_norm, spectral_norm"),
)


def _weight_of(name: str) -> str:
    row = PARTS.row_for(name)
    return re.sub(row.pattern, r"\1", name) if row else name


def claims(ledger: KeyLedger) -> Iterator[Claim]:
    if not (ledger.extra and ledger.missing):
        return
    shared = set(map(_weight_of, ledger.missing)) & set(map(_weight_of, ledger.extra))
    names = [name for name in (*ledger.extra, *ledger.missing) if _weight_of(name) in shared]
    if parts := list(filter(PARTS.has, names)):
        sides = {Side.FILE if name in ledger.extra else Side.MODEL for name in parts}
        has_parts = sides.pop() if len(sides) == 1 else Side.PAIR
        yield Claim(
            rule="other-parametrization",
            moves=ledger.stuck(names),
            facts=Parametrized(method=None, has_parts=has_parts, example=parts[0]),
            explains_error=True,
        )
