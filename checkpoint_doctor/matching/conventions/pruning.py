"""torch.nn.utils.prune: a weight is `weight_orig * weight_mask`."""

import re
from collections.abc import Iterator

from checkpoint_doctor.core.steps import formula
from checkpoint_doctor.matching.claims import Claim
from checkpoint_doctor.matching.conventions.interface import Convention
from checkpoint_doctor.matching.ledger import Ledger
from checkpoint_doctor.matching.parts import (
    FOLD_HINT,
    are_floating,
    as_stored,
    has_place,
    mended,
    stems,
)

_MASK = re.compile(r"(.*)_mask", re.S)


def claims(ledger: Ledger) -> Iterator[Claim]:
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
    cause = "The file was saved with pruning masks, and the model has plain weights."
    yield from mended(ledger, folds, cause, FOLD_HINT, "applied the pruning masks")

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
    cause = "The model has pruning masks, and the file has plain weights."
    hint = "`fix --model` adds masks that prune nothing. The outputs stay the same."
    yield from mended(ledger, unfolds, cause, hint, "added masks that prune nothing")


CONVENTION = Convention(claims)
