"""A table or a head that grew or shrank at its end, so that the other rows may still hold."""

from collections.abc import Iterator
from math import prod

from checkpoint_doctor.core.dtypes import Kind
from checkpoint_doctor.core.index import Form
from checkpoint_doctor.core.model import ModelIndex
from checkpoint_doctor.core.steps import Term, formula, fresh
from checkpoint_doctor.core.ways import Cost
from checkpoint_doctor.matching.claims import Claim, Move, Pair
from checkpoint_doctor.matching.depth import depth_changes
from checkpoint_doctor.matching.heads import is_head
from checkpoint_doctor.matching.known_names import EMBEDDINGS, POSITION_TABLES
from checkpoint_doctor.matching.ledger import KeyLedger
from checkpoint_doctor.matching.shapes import (
    ShapeDifference,
    SizeChange,
    other_sizes,
    patch_layer_for,
    size_changes,
)


def _is_table(pair: Pair, model: ModelIndex) -> bool:
    """Tell whether it is a table whose number of rows differs."""
    wanted, axes = pair.wanted, size_changes(pair)
    if POSITION_TABLES.has(wanted.name.lower()) and len(wanted.shape or ()) - 2 in axes:
        # An image's positions form a grid, so its first rows are not a smaller table.
        return not patch_layer_for(wanted, model)
    embeds = "Embedding" in wanted.owner if wanted.owner else EMBEDDINGS.has(wanted.name.lower())
    return embeds and 0 in axes


def _are_outputs(ledger: KeyLedger, pairs: list[Pair]) -> bool:
    wanted = ledger.model.tensors
    sizes = {name: prod(t.shape or ()) for name, t in wanted.items() if t.parameter}
    return (
        all(size_changes(pair).keys() == {0} for pair in pairs)
        and any(len(pair.tensor.view.shape) > 1 for pair in pairs)
        and is_head({pair.wanted.name for pair in pairs}, sizes)
        # In a deeper file, an inner layer has the name of the model's last.
        and not depth_changes(ledger.extra, ledger.names.values(), wanted)
    )


def _keeps_rows(ledger: KeyLedger, change: SizeChange, pairs: list[Pair]) -> bool:
    grew = change.in_file < change.in_model
    if (grew and not ledger.builder.has_values) or not all(
        pair.tensor.form is Form.DENSE
        and set(size_changes(pair).values()) == {change}
        and (not pair.wanted.parameter or len(size_changes(pair)) == 1)
        and pair.tensor.view.dtype.kind is pair.wanted.dtype.kind
        for pair in pairs
    ):
        return False
    # A vocabulary or a context shrinks at its end, but a head with fewer classes has other ones.
    has_table = any(_is_table(pair, ledger.model) for pair in pairs)
    return has_table or (grew and _are_outputs(ledger, pairs))


def _rows(pair: Pair) -> Term:
    tensor, wanted = pair
    term: Term = tensor.key
    for axis, (held, size, _) in size_changes(pair).items():
        if held > size:
            term = formula("slice", term, axis=axis, start=0, stop=size)
        elif len(size_changes(pair)) > 1:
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


def claims(ledger: KeyLedger) -> Iterator[Claim]:
    by_change: dict[SizeChange, list[Pair]] = {}
    for pair in ledger.misfits():
        for change in set(size_changes(pair).values()):
            by_change.setdefault(change, []).append(pair)
    for change, pairs in by_change.items():
        if _keeps_rows(ledger, change, pairs):
            fewer, more = sorted((change.in_file, change.in_model))
            yield Claim(
                rule="shape-mismatch",
                moves=tuple(
                    Move((p.tensor,), (p.wanted.name,), (_rows(p),), same=True) for p in pairs
                ),
                facts=other_sizes(pairs, ShapeDifference.ROWS),
                action=f"kept the first {fewer:,} of {more:,} rows",
                cost=Cost.LOSS,
            )
