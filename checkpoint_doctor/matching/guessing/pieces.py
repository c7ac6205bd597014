"""Joins several tensors of one side into one, where the other side has a tensor of that size."""

import re
from collections import Counter
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from itertools import combinations
from math import prod
from typing import NamedTuple

from checkpoint_doctor.core import layout
from checkpoint_doctor.core.keys import outline
from checkpoint_doctor.core.layout import Dims
from checkpoint_doctor.matching.guessing.look_alikes import counting_order, grouped
from checkpoint_doctor.matching.guessing.words import usual_word

# Layers that get fused, in their order within the fused tensor, with its name and who does so.
FUSIONS = {
    ("q", "k", "v"): ("qkv_in_attn", "nn.MultiheadAttention, GPT-2, timm, Phi-3"),
    ("k", "v"): ("kv", "cross-attention"),
    ("q", "k"): ("qk", "timm's Twins and Sequencer"),
    ("gate", "up"): ("gate_up", "Phi-3, vLLM"),
}
_ROLES = frozenset(role for roles in FUSIONS for role in roles)
_WORD = re.compile(r"[A-Za-z][a-z]*[0-9]*")
_MOST_COMBINED = 24

Size = tuple[Dims, bool]


@dataclass(frozen=True, slots=True)
class KeyPiece:
    """A tensor, or several that are taken for one under a made-up name."""

    name: str
    shape: Dims
    floating: bool
    parts: tuple["KeyPiece", ...] = ()
    # The axis along which the parts lie end to end. None if they are stacked on a new first one.
    axis: int | None = None

    @property
    def size(self) -> Size:
        """What moving axes leaves as it is."""
        return tuple(sorted(layout.squeezed(self.shape))), self.floating

    @property
    def keys(self) -> list[str]:
        return [key for part in self.parts for key in part.keys] if self.parts else [self.name]


Pieces = Mapping[str, KeyPiece]


class _Joining(NamedTuple):
    """The same join in every layer."""

    # 0 for the file, and 1 for the model.
    side: int
    joins: list[KeyPiece]
    keys: frozenset[tuple[int, str]]
    # What it adds to the count, for each size, of the file's pieces less the model's.
    effect: Counter[Size]


def joined(ours: Pieces, theirs: Pieces, *, by_name: bool) -> tuple[Pieces, Pieces]:
    """Return both sides, with the joins made that leave the fewest elements unaccounted for.

    Fusions are the known ones if `by_name`, and otherwise any layers that lie side by side.
    """
    surplus = Counter(piece.size for piece in ours.values())
    surplus.subtract(piece.size for piece in theirs.values())
    if not any(surplus.values()):
        return ours, theirs
    options = [*_joinings(0, ours, theirs, by_name), *_joinings(1, theirs, ours, by_name)]
    homes: dict[tuple[int, str], KeyPiece] = {}

    def gain(chosen: tuple[_Joining, ...]) -> int:
        sizes = {size for joining in chosen for size in joining.effect}
        after = {size: surplus[size] + sum(j.effect[size] for j in chosen) for size in sizes}
        return sum(prod(size[0]) * (abs(surplus[size]) - abs(after[size])) for size in sizes)

    while options:
        # Where a fused qkv has the size of a gate, only both joins together help.
        twos = combinations(options[:_MOST_COMBINED], 2)
        choices = [*((o,) for o in options), *(c for c in twos if c[0].keys.isdisjoint(c[1].keys))]
        best = max(choices, key=gain)
        if gain(best) <= 0:
            break
        for joining in best:
            surplus.update(joining.effect)
            homes |= {(joining.side, key): join for join in joining.joins for key in join.keys}
        options = [option for option in options if homes.keys().isdisjoint(option.keys)]
    first, second = (
        {piece.name: piece for piece in (homes.get((side, n), p) for n, p in pieces.items())}
        for side, pieces in enumerate((ours, theirs))
    )
    return first, second


def _joinings(side: int, pieces: Pieces, other: Pieces, by_name: bool) -> Iterator[_Joining]:
    sizes, shapes = {p.size for p in other.values()}, {p.shape for p in other.values()}
    fusions = list(_known_fusions(pieces) if by_name else _neighbours(pieces))
    stacks = [*_stacks({f.name: f for f in reversed(fusions)}), *_stacks(pieces)]
    # A Linear's outputs are its rows. Any other tensor is joined as the other side has it.
    fusions.sort(key=lambda f: not f.name.endswith(".weight") and f.shape not in shapes)
    alike: dict[tuple[str, Dims, int | None], list[KeyPiece]] = {}
    for join in (*stacks, *fusions):
        if join.size in sizes:
            alike.setdefault((outline(join.name), join.shape, join.axis), []).append(join)
    for joins in alike.values():
        keys, effect = [key for join in joins for key in join.keys], Counter[Size]()
        sign = -1 if side else 1
        for join in joins:
            effect[join.size] += sign
        for key in keys:
            effect[pieces[key].size] -= sign
        yield _Joining(side, joins, frozenset((side, key) for key in keys), effect)


def _end_to_end(name: str, parts: list[KeyPiece]) -> Iterator[KeyPiece]:
    first = parts[0]
    for axis in sorted({0, len(first.shape) - 1}) if first.shape else ():
        if all(len(part.shape) == len(first.shape) for part in parts) and (
            len({(layout.with_value(p.shape, axis, 0), p.floating) for p in parts}) == 1
        ):
            shape = layout.with_value(first.shape, axis, sum(part.shape[axis] for part in parts))
            yield KeyPiece(name, shape, first.floating, tuple(parts), axis)


def _known_fusions(pieces: Pieces) -> Iterator[KeyPiece]:
    """Names that differ in one word, such as `q_proj.weight` and `k_proj.weight`."""
    families: dict[tuple[str, str], dict[str, KeyPiece]] = {}
    for name, piece in pieces.items():
        for word in _WORD.finditer(name):
            if (role := usual_word(word[0])) in _ROLES:
                families.setdefault((name[: word.start()], name[word.end() :]), {})[role] = piece
    for roles, (fused, _) in FUSIONS.items():
        for (head, tail), members in families.items():
            if members.keys() >= set(roles) and head + fused + tail not in pieces:
                yield from _end_to_end(head + fused + tail, [members[role] for role in roles])


def _neighbours(pieces: Pieces) -> Iterator[KeyPiece]:
    """The same tensor of all the layers within one module, or all of one layer's own."""

    def across_layers(name: str) -> str:
        *path, leaf = name.split(".")
        return ".".join([*path[:-1], "*", leaf])

    def within_layer(name: str) -> str:
        return ".".join([*name.split(".")[:-1], "*" * len(pieces[name].shape)])

    for family in (across_layers, within_layer):
        for name, members in grouped(pieces, family).items():
            if len(set(map(outline, members))) == 1:
                members.sort(key=counting_order)
            if len(members) > 1 and name not in pieces:
                yield from _end_to_end(name, [pieces[member] for member in members])


def _stacks(pieces: Pieces) -> Iterator[KeyPiece]:
    """Names that differ in one number, the innermost first."""
    families: dict[tuple[int, str, str], list[KeyPiece]] = {}
    for name, piece in pieces.items():
        for depth, number in enumerate(reversed(list(re.finditer("[0-9]+", name)))):
            family = depth, name[: number.start()], name[number.end() :]
            families.setdefault(family, []).append(piece)
    for (_, head, tail), members in sorted(families.items(), key=lambda item: item[0][0]):
        name = f"{head}*{tail}"
        if len(members) > 1 and len({(m.shape, m.floating) for m in members}) == 1:
            parts = tuple(sorted(members, key=lambda member: counting_order(member.name)))
            shape = (len(parts), *parts[0].shape)
            if name not in pieces:
                yield replace(parts[0], name=name, shape=shape, parts=parts, axis=None)
