"""Decides which tensors take part in a guess, and looks for the pairing that accounts for most."""

from collections.abc import Iterable
from dataclasses import dataclass, field

from checkpoint_doctor.core.dtypes import Kind
from checkpoint_doctor.core.keys import layer_path, leaf_name
from checkpoint_doctor.matching.depth import depth_changes, renumberings
from checkpoint_doctor.matching.guessing.look_alikes import Sides, grouped, without_numbers
from checkpoint_doctor.matching.guessing.pairing import Clues, pair_pieces
from checkpoint_doctor.matching.guessing.pieces import KeyPiece, Pieces, joined
from checkpoint_doctor.matching.ledger import KeyLedger

# A load that finds no BatchNorm at all does not call its counter missing, so it follows its layer.
COUNTER = "num_batches_tracked"


@dataclass(slots=True)
class Guess:
    # A piece of the file, and the piece of the model that it becomes.
    pairs: list[tuple[KeyPiece, KeyPiece]] = field(default_factory=list)
    # Keys among which one pairing is as good as another.
    doubts: list[Sides] = field(default_factory=list)
    complete: bool = True


def guess(ledger: KeyLedger) -> Guess:
    if sum(map(bool, (ledger.extra, ledger.missing, ledger.mismatched))) < 2:
        return Guess()
    optional = _optional_parameters(ledger)
    wanted = ledger.model.tensors
    held = {
        name: KeyPiece(name, t.view.shape, t.view.dtype.kind is Kind.FLOAT)
        for name, t in ledger.held.items()
    }
    places = {
        name: KeyPiece(name, t.shape, t.dtype.kind is Kind.FLOAT)
        for name, t in wanted.items()
        if t.shape is not None and (name in held or name in ledger.missing)
    }
    moves = renumberings(
        {n: p.shape for n, p in held.items()}, {n: t.shape for n, t in wanted.items()}
    )
    renumbered = [
        (held.pop(old), KeyPiece(new, wanted[new].shape or (), True)) for old, new in moves.items()
    ]
    for name in moves.values():
        places.pop(name, None)
    clues = Clues(_keeps_order(ledger), _spare(ledger))
    for doubted in _doubted_layers(ledger, optional):
        both = {n for n in held if n in places and layer_path(n) in doubted}
        ours, theirs = (
            {
                n: p
                for n, p in side.items()
                if (n in open_keys or n in both) and leaf_name(n) != COUNTER
            }
            for side, open_keys in ((held, ledger.extra), (places, ledger.missing))
        )
        found = _pair_all(ours, theirs, clues, ledger)
        if found.complete:
            break
    moved = {
        layer_path(old.name)
        for old, new in found.pairs
        if old.name != new.name and old.name not in optional
    }
    found.pairs = [
        (old, new)
        for old, new in found.pairs
        if layer_path(old.name) in moved or not optional.issuperset((*old.keys, *new.keys))
    ]
    found.pairs[:0] = renumbered
    return found


def _optional_parameters(ledger: KeyLedger) -> set[str]:
    """Return what one side's layer was built without: a bias, or a norm's weight and bias."""
    agreed = {p.wanted.name for p in ledger.pairs() if p.wanted.name not in ledger.mismatched}
    layers = {layer_path(n) for n in agreed if leaf_name(n) in ("weight", "running_mean")}
    return {
        name
        for name in (*ledger.extra, *ledger.missing)
        if leaf_name(name) in ("weight", "bias") and layer_path(name) in layers
    }


def _doubted_layers(ledger: KeyLedger, optional: set[str]) -> list[set[str]]:
    """Return sets of shared layer names that may be misplaced too, to be tried in this order."""
    misfits = set(map(layer_path, ledger.mismatched))

    def family(path: str) -> str:
        parent = layer_path(path[:-1])
        return parent + without_numbers(path[len(parent) :])

    # conv1 to conv3 may have become stem, conv1 and conv2.
    families = {family(layer_path(name)) for name in {*ledger.extra, *ledger.missing} - optional}
    shared = {layer_path(pair.wanted.name) for pair in ledger.pairs()}
    siblings = {path for path in shared if family(path) in families and family(path) != path}
    tries = (misfits | siblings, siblings, set[str]())
    return [layers for at, layers in enumerate(tries) if layers not in tries[:at]]


def _keeps_order(ledger: KeyLedger) -> bool:
    """The safetensors library sorts by dtype and name, which hides the order of the layers."""
    group, tensors = ledger.weights.group, ledger.weights.tensors

    def is_sorted(names: Iterable[str]) -> bool:
        runs = grouped(names, lambda name: (tensors[name].shard, tensors[name].view.dtype))
        return all(run == sorted(run) for run in runs.values())

    # Earlier repairs may have renamed the other keys, so the open ones speak first.
    open_names = [name for name, tensor in tensors.items() if ledger.names[tensor] in ledger.extra]
    if group.modules is not None or not is_sorted(open_names):
        return True
    # In a pickled dict, that may be chance. But no torch layer lists its bias before its weight.
    if group.handle is None or any(
        f"{layer_path(n)}weight" in tensors for n in open_names if leaf_name(n) == "bias"
    ):
        return False
    layers = list(map(layer_path, ledger.missing))
    return not is_sorted(tensors) or layers == sorted(layers)


def _spare(ledger: KeyLedger) -> set[str]:
    """Return the keys that need no partner: of layers beyond the other side's last, or ties."""
    wanted, extra = ledger.model.tensors, ledger.extra
    spare = set(depth_changes((*extra, *ledger.missing), ledger.names.values(), wanted))
    spare.update(name for name in ledger.missing if name in wanted and wanted[name].tied_to)
    return spare


def _pair_all(ours: Pieces, theirs: Pieces, clues: Clues, ledger: KeyLedger) -> Guess:
    result = Guess()
    for by_name in (True, False):
        fused, split = joined(ours, theirs, by_name=by_name)
        if not by_name and len(fused) + len(split) == len(ours) + len(theirs):
            break
        pairing = pair_pieces(fused, split, clues)
        pairs = [(fused[old], split[new]) for old, new in pairing.pairs.items()]
        result.doubts = [
            ([k for n in old for k in fused[n].keys], [k for n in new for k in split[n].keys])
            for old, new in pairing.doubts
        ]
        for old, new in pairs:
            if by_name or clues.ordered or _order_of_parts_is_known(old):
                result.pairs.append((old, new))
            else:
                result.doubts.append((old.keys, new.keys))
        ours, theirs = _unpaired(ours, theirs, result)
    if result.doubts and clues.ordered:
        _settle_by_neighbours(ours, theirs, clues, ledger, result)
    ours, theirs = _unpaired(ours, theirs, result)
    result.complete = not (ours or theirs)
    return result


def _order_of_parts_is_known(piece: KeyPiece) -> bool:
    return len(set(map(without_numbers, piece.keys))) == 1


def _unpaired(ours: Pieces, theirs: Pieces, found: Guess) -> tuple[Pieces, Pieces]:
    old, new = ({key for pair in found.pairs for key in pair[side].keys} for side in (0, 1))
    return (
        {name: piece for name, piece in ours.items() if name not in old},
        {name: piece for name, piece in theirs.items() if name not in new},
    )


def _settle_by_neighbours(
    ours: Pieces, theirs: Pieces, clues: Clues, ledger: KeyLedger, found: Guess
) -> None:
    """Where one side has a layer more, look-alikes after the same known layer are partners."""
    known = {pair.wanted.name: pair.wanted.name for pair in ledger.pairs()}
    known |= {key: new.keys[0] for old, new in found.pairs for key in old.keys}
    in_model = {name: name for name in known.values()}
    after: dict[int, str] = {}
    for pieces, names, anchors in (
        (ours, ledger.held, known),
        (theirs, ledger.model.tensors, in_model),
    ):
        last = ""
        for name in names:
            if name in pieces:
                after[id(pieces[name])] = last
            elif name in anchors:
                last = layer_path(anchors[name])
    for old, new in list(found.doubts):
        sides = {n: ours[n] for n in old if n in ours}, {n: theirs[n] for n in new if n in theirs}
        pairs = pair_pieces(*sides, clues, lambda piece: after[id(piece)]).pairs
        if len(pairs) == min(len(old), len(new)):
            found.doubts.remove((old, new))
            found.pairs += [(ours[first], theirs[second]) for first, second in pairs.items()]
