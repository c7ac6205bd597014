"""torch.nn.utils.prune: a weight is `weight_orig * weight_mask`."""

import re
from collections.abc import Iterator

from checkpoint_doctor.core.findings import Side
from checkpoint_doctor.core.steps import formula
from checkpoint_doctor.matching.claims import Claim
from checkpoint_doctor.matching.ledger import KeyLedger
from checkpoint_doctor.matching.parts import are_floating, as_stored, has_place, mended, stems

_MASK = re.compile(r"(.*)_mask", re.S)


def claims(ledger: KeyLedger) -> Iterator[Claim]:
    folds = []
    for name, mask in stems(ledger.extra, _MASK).items():
        original = f"{name}_orig"
        if not (are_floating(ledger, [original]) and ledger.are_dense([mask])):
            continue
        weight, shape = ledger.held[original], ledger.held[mask].view.shape
        if shape == weight.view.shape and has_place(ledger, name, shape, _MASK):
            pruned = as_stored(
                ledger, formula("multiply", weight.key, ledger.held[mask].key), weight, name
            )
            folds.append(ledger.move([original, mask], {name: pruned}))
    yield from mended(ledger, folds, "pruning", Side.FILE, "applied the pruning masks")

    unfolds = []
    for name, mask in stems(ledger.missing, _MASK).items():
        wanted = ledger.model.tensors.get(mask)
        if (
            wanted
            and name in ledger.extra
            and f"{name}_orig" in ledger.missing
            and are_floating(ledger, [name])
        ):
            weight = ledger.held[name]
            ones = formula(
                "repeat",
                formula("constant", values=(1,), dtype=wanted.dtype.name),
                axis=0,
                times=weight.view.numel,
            )
            ones = formula("reshape", ones, shape=weight.view.shape)
            unfolds.append(ledger.move([name], {f"{name}_orig": weight.key, mask: ones}))
    yield from mended(ledger, unfolds, "pruning", Side.MODEL, "added masks that prune nothing")
