"""The same values in another arrangement: renamed, transposed, fused, split or stacked.

These come together, so one guess is made for the whole model, and it is one claim.
"""

from collections.abc import Iterator
from dataclasses import replace
from itertools import takewhile
from typing import NamedTuple

from checkpoint_doctor.core import layout
from checkpoint_doctor.core.findings import Side
from checkpoint_doctor.core.index import Form
from checkpoint_doctor.core.keys import layer_path, leaf_name
from checkpoint_doctor.core.layout import Dims
from checkpoint_doctor.core.name_table import Name, NameTable
from checkpoint_doctor.core.steps import Term, formula
from checkpoint_doctor.core.text import list_text
from checkpoint_doctor.core.ways import Cost
from checkpoint_doctor.matching.claims import Claim, Move, Pair
from checkpoint_doctor.matching.guessing.axes import Placement, choose_orders
from checkpoint_doctor.matching.guessing.facts import AmbiguousKeys, FurtherModule, LooksRearranged
from checkpoint_doctor.matching.guessing.look_alikes import Sides, without_numbers
from checkpoint_doctor.matching.guessing.pieces import KeyPiece
from checkpoint_doctor.matching.guessing.search import COUNTER, Guess, guess
from checkpoint_doctor.matching.ledger import KeyLedger
from checkpoint_doctor.matching.overlap import count_layers, is_another_model
from checkpoint_doctor.matching.shapes import (
    OtherShapes,
    ShapeDifference,
    is_kernel,
    resized_layers,
    shapes_of,
)

# Fused tensors that hold q, k and v head by head. How many heads there are, no shape tells.
INTERLEAVED = NameTable(Name(r"query_key_value", "query_key_value", "GPT-NeoX, BLOOM, Falcon"))
_MOST_EXAMPLES = 3


class _Change(NamedTuple):
    old: KeyPiece
    new: KeyPiece
    axes: Dims | None

    @property
    def renamed(self) -> bool:
        return self.old.keys != self.new.keys

    @property
    def kinds(self) -> Iterator[str]:
        yield from ("stacked" if axis is None else "fused" for axis in _join_axes(self.old))
        yield from ("unstacked" if axis is None else "split" for axis in _join_axes(self.new))
        if self.renamed and not (self.old.parts or self.new.parts):
            yield "renamed"
        if self.axes:
            yield "transposed" if len(self.axes) == 2 else "permuted"

    @property
    def names(self) -> tuple[str, str]:
        return _keys_text(self.old.keys), _keys_text(self.new.keys)


def _join_axes(piece: KeyPiece) -> list[int | None]:
    return [piece.axis, *_join_axes(piece.parts[0])] if piece.parts else []


def _keys_text(keys: list[str]) -> str:
    """Write `attn.{q,k,v}.weight`."""
    if len(keys) == 1:
        return keys[0]
    paths = [key.split(".") for key in keys]
    start = _shared_length([path[:-1] for path in paths])
    end = _shared_length([path[:start:-1] for path in paths])
    differing = [".".join(path[start : len(path) - end]) for path in paths]
    middle = ",".join(differing if len(differing) < 4 else [differing[0], "...", differing[-1]])
    return ".".join([*paths[0][:start], f"{{{middle}}}", *paths[0][len(paths[0]) - end :]])


def _shared_length(paths: list[list[str]]) -> int:
    return len(list(takewhile(lambda parts: len(set(parts)) == 1, zip(*paths, strict=False))))


def claims(ledger: KeyLedger) -> Iterator[Claim]:
    if not (ledger.mismatched or (ledger.extra and ledger.missing)):
        return
    found, pairs = guess(ledger), []
    if _is_chance(ledger, found):
        return
    for old, new in found.pairs:
        joins = old.parts or new.parts
        if joins and any(map(INTERLEAVED.has, (old.name, new.name))):
            found.doubts.append((old.keys, new.keys))
        elif ledger.are_dense(old.keys) or (old.shape == new.shape and not joins):
            pairs.append((old, new))
    changes = _with_axes(ledger, pairs, {key for doubt in found.doubts for key in doubt[0]})
    moved = [change for change in changes if change.renamed]
    turned = [change for change in changes if change.axes and not change.renamed]
    if any(change.axes for change in moved):
        moved, turned = moved + turned, []
    if moved:
        yield _wrapped_elsewhere(ledger, moved) or _guessed(ledger, moved)
    if turned:
        yield _transposed(ledger, turned)
    if found.doubts:
        yield _ambiguous(ledger, found.doubts)


def _is_chance(ledger: KeyLedger, found: Guess) -> bool:
    """Tell whether so much is left after the guess that the file is another model's."""
    sides = (
        {name: tensor.view.shape for tensor, name in ledger.names.items()},
        {name: tensor.shape or () for name, tensor in ledger.model.tensors.items()},
    )
    counts = []
    open_names = set(ledger.extra), set(ledger.missing)
    for side, (shapes, unpaired) in enumerate(zip(sides, open_names, strict=True)):
        guessed = {key for pair in found.pairs for key in pair[side].keys}
        guessed.update(key for d in found.doubts for key in d[side][: min(map(len, d))])
        counts.append(count_layers(shapes, unpaired - guessed))
    return is_another_model(*counts)


def _with_axes(
    ledger: KeyLedger, pairs: list[tuple[KeyPiece, KeyPiece]], doubted: set[str]
) -> list[_Change]:
    """Add the tensors that keep their names, since they too tell how their kind was saved."""
    taken = doubted | {key for pair in pairs for piece in pair for key in piece.keys}
    resized = resized_layers(ledger.misfits())
    for tensor, wanted in ledger.pairs():
        name, shape, target = wanted.name, tensor.view.shape, wanted.shape or ()
        # A 7x1 kernel and a 1x7 one are different layers, and not one that was transposed.
        other_kernel = is_kernel(wanted) and shape[:2] == target[:2] and shape[2:] != target[2:]
        turned = name in ledger.mismatched and layer_path(name) not in resized and not other_kernel
        if name not in taken and tensor.form is Form.DENSE and (shape == target or turned):
            pairs.append((KeyPiece(name, shape, True), KeyPiece(name, target, True)))
    placements = [_placement(ledger, old, new) for old, new in pairs]
    orders = choose_orders(placements)
    return [
        _change(*pair, orders.get(placement))
        for pair, placement in zip(pairs, placements, strict=True)
    ]


def _square_part(old: KeyPiece, new: KeyPiece) -> Dims | None:
    """Square matrices fit the fused one whether or not each of them is transposed."""
    parts = {part.shape for piece in (old, new) if piece.axis is not None for part in piece.parts}
    fits = old.shape == new.shape and len(old.shape) == 2 and bool(old.parts) != bool(new.parts)
    return parts.pop() if fits and parts == {(min(old.shape),) * 2} else None


def _change(old: KeyPiece, new: KeyPiece, axes: Dims | None) -> _Change:
    if axes and _square_part(old, new):
        old, new = (
            p if p.axis is None else replace(p, shape=p.shape[::-1], axis=1 - p.axis)
            for p in (old, new)
        )
    return _Change(old, new, axes)


def _placement(ledger: KeyLedger, old: KeyPiece, new: KeyPiece) -> Placement:
    wanted, shapes = ledger.model.tensors[new.keys[0]], (old.shape, new.shape)
    if len(old.shape) != len(new.shape):
        shapes = layout.squeezed(old.shape), layout.squeezed(new.shape)
    elif square := _square_part(old, new):
        shapes = square, square
    # MultiheadAttention has a subclass of Linear for its output.
    kind = (
        "Linear" if wanted.owner.endswith("Linear") else wanted.owner,
        leaf_name(wanted.name),
        len(shapes[0]),
    )
    kinds = (kind, leaf_name(old.name), old.keys == new.keys), kind
    return Placement(new.name, *shapes, is_kernel(wanted), kinds)


def _joined(ledger: KeyLedger, piece: KeyPiece) -> Term:
    if not piece.parts:
        return ledger.held[piece.name].key
    parts = [_joined(ledger, part) for part in piece.parts]
    dtypes = {ledger.held[key].view.dtype for key in piece.keys}
    if len(dtypes) > 1:
        widest = "float64" if any(dtype.size_bytes > 4 for dtype in dtypes) else "float32"
        parts = [formula("cast", part, dtype=widest) for part in parts]
    if piece.axis is None:
        parts = [formula("reshape", part, shape=(1, *piece.shape[1:])) for part in parts]
    return formula("concatenate", *parts, axis=piece.axis or 0)


def _split(term: Term, piece: KeyPiece) -> dict[str, Term]:
    if not piece.parts:
        return {piece.name: term}
    targets: dict[str, Term] = {}
    start = 0
    for part in piece.parts:
        stop = start + (1 if piece.axis is None else part.shape[piece.axis])
        values = formula("slice", term, axis=piece.axis or 0, start=start, stop=stop)
        targets |= _split(
            formula("reshape", values, shape=part.shape) if piece.axis is None else values, part
        )
        start = stop
    return targets


def _move(ledger: KeyLedger, change: _Change) -> Move:
    old, new, axes = change

    def rearrange(term: Term) -> Term:
        other_rank = len(old.shape) != len(new.shape)
        if axes and other_rank:
            term = formula("reshape", term, shape=layout.squeezed(old.shape))
        term = formula("permute", term, axes=axes) if axes else term
        return formula("reshape", term, shape=new.shape) if other_rank else term

    if old.parts or new.parts:
        return ledger.move(old.keys, _split(rearrange(_joined(ledger, old)), new))
    return ledger.rearranged(old.name, new.name, rearrange)


def _counters(ledger: KeyLedger, changes: list[_Change]) -> Iterator[Move]:
    taken = {change.old.name for change in changes}
    for old, new, _ in changes:
        source, target = (layer_path(piece.name) + COUNTER for piece in (old, new))
        if (
            new.name.endswith("running_mean")
            and source in ledger.held
            and source not in taken
            and target in ledger.model.tensors
        ):
            yield ledger.rearranged(source, target)


def _guessed(ledger: KeyLedger, changes: list[_Change]) -> Claim:
    kinds = dict.fromkeys(kind for change in changes for kind in change.kinds)
    # Of repeated layers only the first is an example. One of each kind of change comes first.
    alike = {tuple(map(without_numbers, c.names)): c for c in reversed(changes) if c.renamed}
    examples = list(reversed(alike.values()))
    firsts = {tuple(change.kinds): change for change in reversed(examples)}
    chosen = list(dict.fromkeys([*reversed(firsts.values()), *examples]))[:_MOST_EXAMPLES]
    facts = LooksRearranged(
        changes=tuple(kinds),
        examples=tuple(change.names for change in chosen),
        count=sum(change.renamed for change in changes),
        square_keys=_squares(changes),
    )
    action = f"{list_text(kinds, 7)} by a guess"
    return Claim(
        rule="renamed-keys" if "renamed" in kinds else "missing-key",
        moves=(*(_move(ledger, change) for change in changes), *_counters(ledger, changes)),
        facts=facts,
        action=f"{action} ({facts.examples_text})" if kinds.keys() == {"renamed"} else action,
        cost=Cost.GUESS,
    )


def _wrapped_elsewhere(ledger: KeyLedger, changes: list[_Change]) -> Claim | None:
    """A refactoring wraps all layers of a kind. If only some are wrapped, renaming is wrong."""
    if any(change.old.parts or change.new.parts or change.axes for change in changes):
        return None
    names = [(change.old.name, change.new.name) for change in changes]
    inserted = {_inserted(*sorted(pair, key=len)) for pair in names}
    longer = {without_numbers(max(pair, key=len)) for pair in names}
    kept = (pair.wanted.name for pair in ledger.pairs())
    if len(inserted) != 1 or None in inserted or longer.isdisjoint(map(without_numbers, kept)):
        return None
    old, new = names[0]
    only_in = Side.MODEL if len(new) > len(old) else Side.FILE
    return Claim(
        rule="renamed-keys",
        moves=ledger.stuck(name for pair in names for name in pair),
        facts=FurtherModule(only_in=only_in, example=max(old, new, key=len)),
    )


def _inserted(short: str, long: str) -> str | None:
    parts = long.split(".")
    found = (p for at, p in enumerate(parts) if ".".join(parts[:at] + parts[at + 1 :]) == short)
    return next(found, None)


def _squares(changes: list[_Change]) -> tuple[str, ...]:
    return tuple(c.old.keys[0] for c in changes if c.axes and c.old.shape == c.new.shape)


def _transposed(ledger: KeyLedger, changes: list[_Change]) -> Claim:
    changes = sorted(changes, key=lambda change: change.old.shape == change.new.shape)
    name, axes = changes[0].new.name, changes[0].axes or ()
    difference = ShapeDifference.TRANSPOSED if len(axes) == 2 else ShapeDifference.PERMUTED
    example = shapes_of(Pair(ledger.held[name], ledger.model.tensors[name]))
    return Claim(
        rule="shape-mismatch",
        moves=tuple(_move(ledger, change) for change in changes),
        facts=OtherShapes(
            difference=difference, examples=(example,), square_keys=_squares(changes)
        ),
        action=difference.value,
        cost=Cost.GUESS,
    )


def _ambiguous(ledger: KeyLedger, doubts: list[Sides]) -> Claim:
    old, new = doubts[0]
    names = [name for sides in doubts for side in sides for name in side]
    counters = [layer_path(name) + COUNTER for name in names if name.endswith("running_mean")]
    names += [name for name in counters if name in ledger.extra or name in ledger.missing]
    return Claim(
        rule="missing-key",
        moves=ledger.stuck(dict.fromkeys(names)),
        facts=AmbiguousKeys(keys=tuple(old), names=tuple(new)),
    )
