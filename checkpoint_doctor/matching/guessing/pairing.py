"""Chooses one pairing of all the tensors that are left over, layer by layer where it can."""

from collections import Counter
from collections.abc import Callable, Hashable, Iterator, Mapping, Set
from dataclasses import dataclass

from checkpoint_doctor.core.keys import layer_path, leaf_name
from checkpoint_doctor.matching.guessing.look_alikes import (
    Pairing,
    Sides,
    grouped,
    pair_look_alikes,
)
from checkpoint_doctor.matching.guessing.pieces import KeyPiece, Pieces
from checkpoint_doctor.matching.guessing.words import usual_word

_ROLES = ("weight", "bias", "mean", "var")
# What a thing must share with its partner.
Sign = Callable[[KeyPiece], Hashable]


@dataclass(frozen=True, slots=True)
class Clues:
    # Whether the file lists its keys as its model declared them.
    ordered: bool
    # Names that a change of depth explains. Where one side has too many, these are the excess.
    spare: Set[str] = frozenset()


def pair_pieces(
    ours: Pieces, theirs: Pieces, clues: Clues, region: Sign = lambda _: None
) -> Pairing:
    """Pair whole layers, then layers whose tensors have other names, then single tensors."""
    result, rest = Pairing(), (dict(ours), dict(theirs))
    shapes = [Counter(piece.shape for piece in side.values()) for side in rest]
    sizes = [Counter(piece.size for piece in side.values()) for side in rest]
    # If some tensor must have been transposed, equal shapes no longer suggest a pair.
    turned = (shapes[0] & shapes[1]).total() < (sizes[0] & sizes[1]).total()
    matcher = _Matcher(ours, theirs, clues, turned)

    def take(found: Pairing) -> None:
        result.add(found)
        for old, new in (*found.doubts, (list(found.pairs), list(found.pairs.values()))):
            for side, names in zip(rest, (old, new), strict=True):
                for name in names:
                    del side[name]

    # Uneven sets come last: the extra layer's partner may have other names for its tensors.
    for even in (True, False):
        take(matcher.layers(*rest, lambda p: (leaf_name(p.name), p.size, region(p)), even=even))
        take(matcher.layers(*rest, lambda p: (p.size, region(p)), even=even))
    take(matcher.tensors(*rest, lambda p: (layer_path(p.name), p.size, region(p))))
    # Single tensors may have one size by chance, so they are paired only if none is left over.
    left = [Counter(piece.size for piece in side.values()) for side in rest]
    trusted = {p.size for side in rest for p in side.values() if p.parts or left[0] == left[1]}
    likely = ({n: p for n, p in side.items() if p.size in trusted} for side in rest)
    take(matcher.tensors(next(likely), next(likely), lambda p: (p.size, region(p))))
    return result


def _clash(old: str, new: str) -> bool:
    """A weight is never paired with a bias or a statistic, whatever their shapes."""
    first, second = (usual_word(leaf_name(name).rpartition("_")[2]) for name in (old, new))
    return first != second and first in _ROLES and second in _ROLES


@dataclass(frozen=True, slots=True)
class _Matcher:
    ours: Pieces
    theirs: Pieces
    clues: Clues
    turned: bool

    def tensors(self, ours: Pieces, theirs: Pieces, sign: Sign) -> Pairing:
        old, new = ({name: sign(piece) for name, piece in side.items()} for side in (ours, theirs))
        found = Pairing()
        for sides in _look_alikes(old, new, self.clues.spare):
            found.add(pair_look_alikes(*sides, self._exact, ordered=self.clues.ordered))
        found.pairs = {a: b for a, b in found.pairs.items() if not _clash(a, b)}
        return found

    def layers(self, ours: Pieces, theirs: Pieces, sign: Sign, *, even: bool) -> Pairing:
        """With `even`, only sets of look-alikes that are equally large on both sides are paired."""
        old, new = (grouped(side, layer_path) for side in (ours, theirs))

        def signs(layers: dict[str, list[str]], side: Pieces) -> dict[str, Hashable]:
            return {
                path: frozenset(Counter(sign(side[name]) for name in names).items())
                for path, names in layers.items()
            }

        def exact(first: str, second: str) -> bool:
            shapes = sorted(ours[n].shape for n in old[first])
            return not self.turned and shapes == sorted(theirs[n].shape for n in new[second])

        spare, both = (
            set(map(layer_path, self.clues.spare)),
            (signs(old, ours), signs(new, theirs)),
        )
        sets = [s for s in _look_alikes(*both, spare) if not even or len(s[0]) == len(s[1])]
        layers, result = Pairing(), Pairing()
        vectors = {
            path for path, names in old.items() if all(len(ours[n].shape) < 2 for n in names)
        }
        before = [dict(zip(list(side)[1:], side, strict=False)) for side in (old, new)]
        for left, right in sorted(sets, key=lambda sides: sides[0][0] in vectors):
            # A norm is declared right after its convolution, wherever that is.
            follows = self.clues.ordered and left[0] in vectors
            found = _followers(left, right, before, layers.pairs) if follows else None
            layers.add(found or pair_look_alikes(left, right, exact, ordered=self.clues.ordered))
        for first, second in layers.pairs.items():
            inside = {n: ours[n] for n in old[first]}, {n: theirs[n] for n in new[second]}
            found = self.tensors(*inside, sign)
            if len(found.pairs) + sum(len(names) for names, _ in found.doubts) == len(old[first]):
                result.add(found)
        result.doubts += [
            ([n for path in left for n in old[path]], [n for path in right for n in new[path]])
            for left, right in layers.doubts
        ]
        return result

    def _exact(self, old: str, new: str) -> bool:
        return not self.turned and self.ours[old].shape == self.theirs[new].shape


def _followers(
    old: list[str], new: list[str], before: list[dict[str, str]], known: dict[str, str]
) -> Pairing | None:
    """Pair layers that each come right after two partners, if that is true of them all."""
    after = {before[1][path]: path for path in new if path in before[1]}
    leaders = {path: known.get(before[0][path]) for path in old if path in before[0]}
    pairs = {path: after[leader] for path, leader in leaders.items() if leader in after}
    return Pairing(pairs) if len(pairs) == len(old) == len(new) else None


def _look_alikes(
    ours: Mapping[str, Hashable], theirs: Mapping[str, Hashable], spare: Set[str]
) -> Iterator[Sides]:
    candidates = grouped(theirs, theirs.__getitem__)
    for sign, names in grouped(ours, ours.__getitem__).items():
        old, new = names, candidates.get(sign, [])
        if len(old) > len(new):
            old = [name for name in old if name not in spare]
        elif len(old) < len(new):
            new = [name for name in new if name not in spare]
        if old and new:
            yield old, new
