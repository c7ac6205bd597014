"""Weights that one side computes from parts, in a way that no other convention can mend."""

import re
from collections.abc import Iterator

from checkpoint_doctor.core.name_table import Name, NameTable
from checkpoint_doctor.matching.claims import Claim
from checkpoint_doctor.matching.conventions.interface import Convention
from checkpoint_doctor.matching.ledger import Ledger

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


def claims(ledger: Ledger) -> Iterator[Claim]:
    if not (ledger.extra and ledger.missing):
        return
    shared = set(map(_weight_of, ledger.missing)) & set(map(_weight_of, ledger.extra))
    if shared:
        yield Claim(
            rule="other-parametrization",
            moves=ledger.stuck(
                n for n in (*ledger.extra, *ledger.missing) if _weight_of(n) in shared
            ),
            message="One side computes these weights from parts (pruning, weight_norm, "
            "spectral_norm or a parametrization), and the other does not, or does it differently. "
            "A strict load fails, and no part alone is the weight.",
            hint="Give the model the parametrization that the file was saved with, and load. Then "
            "remove it if you wish, and save again.",
            explains_error=True,
        )


CONVENTION = Convention(claims)
