"""Says why shapes differ: dimensions of size 1, a transposition, or a quantity that changed."""

from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, field
from math import gcd

from checkpoint_doctor.core import layout
from checkpoint_doctor.core.model import ModelTensor
from checkpoint_doctor.matching.fit import Fit, Pair
from checkpoint_doctor.matching.known_names import EMBEDDINGS, HEADS, POSITION_TABLES

# A size in the file, and the one in the model.
Sizes = tuple[int, int]
WIDTH = "width"


@dataclass(slots=True)
class Resize:
    """Keys that differ for one reason. Without quantities, even their rank differs."""

    pairs: list[Pair] = field(default_factory=list)
    quantities: dict[tuple[str, Sizes], None] = field(default_factory=dict)


@dataclass(slots=True)
class ShapeCauses:
    squeezed: list[Pair] = field(default_factory=list)
    transposed: list[Pair] = field(default_factory=list)
    # Square weights that were probably saved transposed too.
    square: list[Pair] = field(default_factory=list)
    resized: list[Resize] = field(default_factory=list)


def shape_causes(fit: Fit) -> ShapeCauses:
    causes, others = ShapeCauses(), []
    differing = [p for p in fit.pairs if p.wanted.shape not in (None, p.tensor.view.shape)]
    vectors = {_module(p.wanted) for p in differing if len(p.tensor.view.shape) == 1}
    for pair in differing:
        shape, wanted = pair.tensor.view.shape, pair.wanted.shape or ()
        if pair.wanted.name not in fit.trial.mismatched:
            # The loader copes: through a hook, or because torch lets [1] into [].
            causes.squeezed += [pair] if (shape, wanted) == ((1,), ()) else []
        elif layout.squeezed(shape) == layout.squeezed(wanted) and not _moves_an_axis(
            pair, vectors
        ):
            causes.squeezed.append(pair)
        # If the bias differs too, the sizes were swapped, not the axes.
        elif len(shape) == 2 and shape == wanted[::-1] and _module(pair.wanted) not in vectors:
            causes.transposed.append(pair)
        else:
            others.append(pair)
    if causes.transposed:
        causes.square = _squares_like(causes.transposed, fit.pairs)
    causes.resized = _group_resizes(others, fit)
    return causes


def _module(wanted: ModelTensor) -> str:
    return wanted.name.rpartition(".")[0]


def _moves_an_axis(pair: Pair, resized_modules: set[str]) -> bool:
    """A 7x1 kernel is no 1x7 kernel, and a layer of one input is none of one output."""
    rank = len(pair.tensor.view.shape)
    if rank != len(pair.wanted.shape or ()):
        return False
    return _is_kernel(pair.wanted) or _module(pair.wanted) in resized_modules


def _is_kernel(wanted: ModelTensor) -> bool:
    return "Conv" in wanted.owner or (
        wanted.name.endswith("weight") and len(wanted.shape or ()) > 3
    )


def _ancestors(name: str) -> Iterator[str]:
    while name:
        name = name.rpartition(".")[0]
        yield name


def _squares_like(transposed: list[Pair], pairs: list[Pair]) -> list[Pair]:
    """A square weight goes with its nearest oblong neighbours of the same class."""
    flipped = {pair.tensor for pair in transposed}
    kinds = {(pair.wanted.owner, pair.wanted.name.rpartition(".")[2]) for pair in transposed}
    votes: Counter[str] = Counter()
    squares = []
    for pair in pairs:
        shape = pair.tensor.view.shape
        if (pair.wanted.owner, pair.wanted.name.rpartition(".")[2]) not in kinds or len(shape) != 2:
            continue
        if shape[0] == shape[1] > 1 and shape == pair.wanted.shape:
            squares.append(pair)
        elif pair.tensor in flipped or (shape == pair.wanted.shape and 1 not in shape):
            votes.update(
                dict.fromkeys(_ancestors(pair.wanted.name), 1 if pair.tensor in flipped else -1)
            )
    return [
        p for p in squares if next(votes[a] for a in _ancestors(p.wanted.name) if a in votes) >= 0
    ]


def _quantity(wanted: ModelTensor, axis: int, ends: tuple[str, str]) -> str:
    """`ends` are the model's first and last modules with a matrix."""
    name = wanted.name.lower()
    if axis >= 2 and _is_kernel(wanted):
        return "kernel size"
    if POSITION_TABLES.has(name) and axis == len(wanted.shape or ()) - 2:
        return "number of positions"
    embeds = "Embedding" in wanted.owner if wanted.owner else EMBEDDINGS.has(name)
    if embeds and axis == 0:
        return "vocabulary size"
    is_head = _module(wanted) == ends[1] or HEADS.has(_module(wanted).rpartition(".")[2])
    if is_head and axis == 0 and "Norm" not in wanted.owner:
        return "number of classes (outputs)"
    if _module(wanted) == ends[0] and axis == 1 and _is_kernel(wanted):
        return "number of input channels"
    return WIDTH


def _group_resizes(pairs: list[Pair], fit: Fit) -> list[Resize]:
    """Keys that share a change of size have one cause, as have all changes within one key."""
    matrices = [t for t in fit.model.tensors.values() if t.parameter and len(t.shape or ()) > 1]
    ends = (_module(matrices[0]), _module(matrices[-1])) if matrices else ("?", "?")
    leader: dict[Sizes, Sizes] = {}
    widths: dict[Sizes, Sizes] = {}

    def find(sizes: Sizes) -> Sizes:
        while leader.setdefault(sizes, sizes) != sizes:
            sizes = leader[sizes]
        return sizes

    changes: list[list[tuple[str, Sizes]]] = []
    for tensor, wanted in pairs:
        shapes = (tensor.view.shape, wanted.shape or ())
        axes = enumerate(zip(*shapes, strict=True)) if len(shapes[0]) == len(shapes[1]) else ()
        changes.append([(_quantity(wanted, a, ends), s) for a, s in axes if s[0] != s[1]])
        for quantity, sizes in changes[-1]:
            leader[find(sizes)] = find(changes[-1][0][1])
            if quantity == WIDTH:
                # Widths that changed in the same ratio are multiples of one.
                ratio = (sizes[0] // gcd(*sizes), sizes[1] // gcd(*sizes))
                leader[find(sizes)] = find(widths.setdefault(ratio, sizes))
    groups: dict[Sizes | None, Resize] = {}
    for pair, own in zip(pairs, changes, strict=True):
        resize = groups.setdefault(find(own[0][1]) if own else None, Resize())
        resize.pairs.append(pair)
        resize.quantities |= dict.fromkeys(own)
    for resize in groups.values():
        # An output layer that changed along with the vocabulary or the width says nothing new.
        others = {s for name, s in resize.quantities if not name.startswith("number of classes")}
        for name, sizes in list(resize.quantities):
            if name.startswith("number of classes") and sizes in others:
                del resize.quantities[name, sizes]
    return list(groups.values())
