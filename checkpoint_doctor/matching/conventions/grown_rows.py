"""A vocabulary, classes or positions that grew at the end, so that the old rows still hold."""

from collections.abc import Iterator

from checkpoint_doctor.core.dtypes import Kind
from checkpoint_doctor.core.index import Form
from checkpoint_doctor.core.steps import Term, formula, fresh
from checkpoint_doctor.core.ways import Cost
from checkpoint_doctor.matching.claims import Claim, Move, Pair
from checkpoint_doctor.matching.conventions.interface import Convention
from checkpoint_doctor.matching.ledger import Ledger
from checkpoint_doctor.matching.shapes import (
    CLASSES,
    POSITIONS,
    VOCABULARY,
    Resize,
    patch_layer_for,
    resizes,
)


def _changed_axes(pair: Pair) -> list[int]:
    sizes = enumerate(zip(pair.tensor.view.shape, pair.wanted.shape or (), strict=True))
    return [axis for axis, (held, wanted) in sizes if held != wanted]


def _keeps_rows(ledger: Ledger, resize: Resize) -> bool:
    quantities = {quantity for quantity, _ in resize.quantities}
    sizes = {sizes for _, sizes in resize.quantities}
    if len(sizes) != 1 or resize.depth is not None:
        return False
    grew = all(held < wanted for held, wanted in sizes)
    # Fewer classes are other classes. A vocabulary or a context shrinks at its end.
    if not quantities & {VOCABULARY, POSITIONS} and not (CLASSES in quantities and grew):
        return False
    return (ledger.builder.has_values or not grew) and all(
        pair.tensor.form is Form.DENSE
        and (not pair.wanted.parameter or len(_changed_axes(pair)) == 1)
        and pair.tensor.view.dtype.kind is pair.wanted.dtype.kind
        # The rows of an image's positions are no sequence.
        and not (POSITIONS in quantities and patch_layer_for(pair.wanted, ledger.model))
        for pair in resize.pairs
    )


def _rows(pair: Pair) -> Term:
    tensor, wanted = pair
    term: Term = tensor.key
    for axis in _changed_axes(pair):
        held, size = tensor.view.shape[axis], (wanted.shape or ())[axis]
        if held > size:
            term = formula("slice", term, axis=axis, start=0, stop=size)
        elif len(_changed_axes(pair)) > 1:
            # A buffer such as a causal mask, which the model computes.
            return fresh(wanted.name)
        else:
            added = formula("slice", fresh(wanted.tie), axis=axis, start=held, stop=size)
            if wanted.dtype is not tensor.view.dtype and wanted.dtype.kind is not Kind.FLOAT:
                return fresh(wanted.name)
            term = formula(
                "concatenate", term, formula("cast", added, dtype=tensor.view.dtype.name), axis=axis
            )
    return term


def claims(ledger: Ledger) -> Iterator[Claim]:
    for resize in resizes(ledger):
        if _keeps_rows(ledger, resize):
            _, (held, wanted) = next(iter(resize.quantities))
            rest = (
                f"takes {wanted - held:,} more, untrained, from the model"
                if wanted > held
                else f"drops the other {held - wanted:,}"
            )
            yield Claim(
                rule="shape-mismatch",
                moves=tuple(
                    Move((p.tensor,), (p.wanted.name,), (_rows(p),), same=True)
                    for p in resize.pairs
                ),
                message=resize.message,
                hint="Build the model with the file's sizes, or use the matching checkpoint. If "
                f"the first {min(held, wanted):,} rows still mean the same, `fix --unsafe` keeps "
                f"them, and {rest}.",
                action=f"kept the first {min(held, wanted):,} of {max(held, wanted):,} rows",
                cost=Cost.LOSS,
            )


CONVENTION = Convention(claims)
