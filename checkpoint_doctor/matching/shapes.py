"""Says which quantity changed, where tensors have other sizes than the model's."""

from collections.abc import Iterable
from dataclasses import dataclass, field
from math import gcd

from checkpoint_doctor.core.keys import layer_path
from checkpoint_doctor.core.model import ModelIndex, ModelTensor
from checkpoint_doctor.core.text import dims_text, list_text
from checkpoint_doctor.matching.claims import Pair
from checkpoint_doctor.matching.depth import DepthChange, displaced_outputs
from checkpoint_doctor.matching.known_names import EMBEDDINGS, HEADS, POSITION_TABLES
from checkpoint_doctor.matching.ledger import Ledger

# A size in the file, and the one in the model.
Sizes = tuple[int, int]
WIDTH = "width"
VOCABULARY = "vocabulary size"
POSITIONS = "number of positions"
CLASSES = "number of classes (outputs)"
SIZE_SYMPTOM = 'Loading fails with "size mismatch".'


@dataclass(slots=True)
class Resize:
    """Keys that differ for one reason. Without quantities, even their rank differs."""

    pairs: list[Pair] = field(default_factory=list)
    quantities: dict[tuple[str, Sizes], None] = field(default_factory=dict)
    # Set if these are the last layer of one side and an inner layer of the other.
    depth: DepthChange | None = None

    @property
    def message(self) -> str:
        return f"{self._cause()} {shapes_text(self.pairs[0])}. {SIZE_SYMPTOM}"

    def _cause(self) -> str:
        if self.depth is not None:
            return f"{self.depth.text} So the last layer of one meets an inner layer of the other:"
        by_quantity: dict[str, list[Sizes]] = {}
        for quantity, sizes in self.quantities:
            by_quantity.setdefault(quantity, []).append(sizes)
        # Larger widths are mostly multiples of the smallest.
        changes = [
            f"the {quantity} went from {min(sizes)[0]} to {min(sizes)[1]}"
            for quantity, sizes in sorted(by_quantity.items(), key=lambda item: item[0] == WIDTH)
        ]
        return (
            "The file is of another variant of the model, or the model is set up otherwise: "
            f"{list_text(changes) or 'the kind of layer changed'}."
        )


def shapes_text(pair: Pair) -> str:
    return (
        f"{pair.tensor.name} is {dims_text(pair.tensor.view.shape)} in the file and "
        f"{dims_text(pair.wanted.shape or ())} in the model"
    )


def resizes(ledger: Ledger) -> list[Resize]:
    """Group the open tensors of another shape by their cause."""
    misfits = ledger.misfits()
    if not misfits:
        return []
    displaced = displaced_outputs(
        {name: tensor.view.shape for tensor, name in ledger.names.items()},
        {name: tensor.shape for name, tensor in ledger.model.tensors.items()},
    )
    groups = _group_resizes(misfits, ledger.model)
    for resize in groups:
        if all(pair.wanted.name in displaced for pair in resize.pairs):
            resize.depth = displaced[resize.pairs[0].wanted.name]
    return groups


def resized_layers(misfits: Iterable[Pair]) -> set[str]:
    """Return the layers whose bias differs too: their sizes changed, not their axes."""
    return {layer_path(p.wanted.name) for p in misfits if len(p.tensor.view.shape) == 1}


def is_kernel(wanted: ModelTensor) -> bool:
    return "Conv" in wanted.owner or (
        wanted.name.endswith("weight") and len(wanted.shape or ()) > 3
    )


def patch_layer_for(table: ModelTensor, model: ModelIndex) -> ModelTensor | None:
    """Return the layer beside a table of positions that cuts images into tokens of its width."""
    name = table.name.removesuffix(".weight")
    # With a module of its own, the table may be a level deeper than that layer.
    scope = layer_path(name[: name.rfind(".")] if POSITION_TABLES.has(layer_path(name)) else name)
    for other in model.tensors.values():
        shape = other.shape or ()
        cuts = len(shape) == 4 or (len(shape) == 2 and "patch" in other.name.removeprefix(scope))
        beside = other is not table and other.name.startswith(scope)
        if cuts and beside and other.parameter and shape[:1] == (table.shape or ())[-1:]:
            return other
    return None


def _module(wanted: ModelTensor) -> str:
    return wanted.name.rpartition(".")[0]


def _quantity(wanted: ModelTensor, axis: int, ends: tuple[str, str]) -> str:
    """`ends` are the model's first and last modules with a matrix."""
    name = wanted.name.lower()
    if axis >= 2 and is_kernel(wanted):
        return "kernel size"
    if POSITION_TABLES.has(name) and axis == len(wanted.shape or ()) - 2:
        return POSITIONS
    embeds = "Embedding" in wanted.owner if wanted.owner else EMBEDDINGS.has(name)
    if embeds and axis == 0:
        return VOCABULARY
    is_head = _module(wanted) == ends[1] or HEADS.has(_module(wanted).rpartition(".")[2])
    if is_head and axis == 0 and "Norm" not in wanted.owner:
        return CLASSES
    if _module(wanted) == ends[0] and axis == 1 and is_kernel(wanted):
        return "number of input channels"
    return WIDTH


def _group_resizes(pairs: list[Pair], model: ModelIndex) -> list[Resize]:
    """Keys that share a change of size have one cause, as have all changes within one key."""
    matrices = [t for t in model.tensors.values() if t.parameter and len(t.shape or ()) > 1]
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
        others = {s for name, s in resize.quantities if name != CLASSES}
        for name, sizes in list(resize.quantities):
            if name == CLASSES and sizes in others:
                del resize.quantities[name, sizes]
    return list(groups.values())
