"""Narrows a fit to the keys that `--only` names."""

from collections.abc import Sequence
from dataclasses import replace

from checkpoint_doctor.core.index import Tensor
from checkpoint_doctor.core.keys import matches
from checkpoint_doctor.matching.claims import Move
from checkpoint_doctor.matching.fit import Fit


def chosen_tensors(
    tensors: list[Tensor], patterns: Sequence[str], fit: Fit | None = None
) -> list[Tensor]:
    """A pattern may name the whole key, the name within its container, or the model's name."""
    return [
        t for t in tensors if matches(patterns, t.key, t.name, fit.name_of(t) if fit else t.name)
    ]


def narrowed(fit: Fit, patterns: Sequence[str]) -> Fit:
    chosen = set(chosen_tensors(list(fit.weights.tensors.values()), patterns, fit))

    def named(name: str) -> bool:
        return matches(patterns, name, fit.weights.key_for(name))

    def concerns(move: Move) -> bool:
        return not chosen.isdisjoint(move.sources) or any(map(named, move.targets))

    claims = []
    for claim in fit.claims:
        moves = tuple(filter(concerns, claim.moves))
        # A cause that hides the model's keys is the answer to a question about those.
        if moves or (claim.covers_rest and not chosen):
            claims.append(replace(claim, moves=moves or claim.moves))
    return replace(
        fit,
        chosen_model_tensors=tuple(t for name, t in fit.model.tensors.items() if named(name)),
        pairs=tuple(pair for pair in fit.pairs if pair.tensor in chosen),
        claims=tuple(claims),
        missing=tuple(filter(named, fit.missing)),
        unexpected=tuple(tensor for tensor in fit.unexpected if tensor in chosen),
    )
