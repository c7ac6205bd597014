"""Spectral norm: in eval mode a weight is `W / (u . W v)`, with W flattened to a matrix.

A plain weight cannot be unfolded, since the model would divide it by its largest singular value.
"""

import re
from collections.abc import Iterator

from checkpoint_doctor.core.findings import Side
from checkpoint_doctor.core.steps import formula
from checkpoint_doctor.core.ways import Cost
from checkpoint_doctor.matching.claims import Claim, Move
from checkpoint_doctor.matching.ledger import KeyLedger
from checkpoint_doctor.matching.parts import (
    are_floating,
    as_stored,
    has_place,
    is_stacked,
    mended,
    stems,
)

_ORIGINAL = re.compile(r"(.*)_orig|(.*)parametrizations\.(\w+)\.original", re.S)


def _parts(original: str) -> tuple[str, str, str]:
    """Return the names of W, u and v, in the older API or in the newer."""
    stem = (
        original.removesuffix("orig")
        if original.endswith("_orig")
        else original.removesuffix("original") + "0._"
    )
    return original, f"{stem}u", f"{stem}v"


def _rows_axis(ledger: KeyLedger, name: str, parts: tuple[str, str, str]) -> tuple[int, bool]:
    """Return the axis that u runs along, and whether that is certain. No key records `dim`."""
    weight, u, v = (ledger.held[part].view for part in parts)
    fitting = [axis for axis, size in enumerate(weight.shape) if size == u.numel]
    if len(fitting) == 1 or u.numel == 1:
        return fitting[0], True
    proved = ledger.values.axis_iterated(weight, u, v, fitting) if ledger.values else None
    if proved is not None:
        return proved, True
    owner = ledger.model.tensors[name].owner if name in ledger.model.tensors else ""
    default = int("ConvTranspose" in owner)
    return default if default in fitting else fitting[0], False


def claims(ledger: KeyLedger) -> Iterator[Claim]:
    folds: list[Move] = []
    renames: list[Move] = []
    certain = True
    in_model = stems(ledger.missing, _ORIGINAL)
    for name, original in stems(ledger.extra, _ORIGINAL).items():
        parts = _parts(original)
        if not are_floating(ledger, parts) or is_stacked(ledger, original):
            continue
        weight, u, v = (ledger.held[part] for part in parts)
        shape, rows = weight.view.shape, u.view.numel
        if rows not in shape or rows * v.view.numel != weight.view.numel:
            continue
        if name in in_model and ledger.missing.keys() >= set(targets := _parts(in_model[name])):
            renames += map(ledger.rearranged, parts, targets)
        elif has_place(ledger, name, shape, _ORIGINAL):
            axis, sure = _rows_axis(ledger, name, parts)
            axes = (axis, *(other for other in range(len(shape)) if other != axis))
            matrix = formula("reshape", formula("permute", weight.key, axes=axes), shape=(rows, -1))
            image = formula("matmul", matrix, formula("reshape", v.key, shape=(-1, 1)))
            sigma = formula("matmul", formula("reshape", u.key, shape=(1, -1)), image)
            folded = formula("divide", weight.key, formula("reshape", sigma, shape=()))
            folds.append(ledger.move(parts, {name: as_stored(ledger, folded, weight, name)}))
            certain &= sure
    cost = Cost.NOTHING if certain else Cost.GUESS
    yield from mended(ledger, folds, "spectral_norm", Side.FILE, "folded the spectral norm", cost)
    yield from mended(ledger, renames, "spectral_norm", Side.PAIR, "renamed the parts")
