"""Narrows a fit to the keys that `--only` names."""

from collections.abc import Sequence
from dataclasses import replace

from checkpoint_doctor.core.index import Tensor
from checkpoint_doctor.core.keys import matches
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

    keys = {tensor.key for tensor in chosen}
    obstacles = {
        kind: [key for key in found if key in keys] for kind, found in fit.obstacles.items()
    }
    tensors = {name: tensor for name, tensor in fit.model.tensors.items() if named(name)}
    return replace(
        fit,
        chosen_model_tensors=list(tensors.values()),
        renames={tensor: match for tensor, match in fit.renames.items() if tensor in chosen},
        pairs=[pair for pair in fit.pairs if pair.tensor in chosen],
        guesses=[p for p in fit.guesses if p.tensor in chosen or named(p.wanted.name)],
        missing=list(filter(named, fit.missing)),
        tied_absent={t: pair for t, pair in fit.tied_absent.items() if named(t.name)},
        unexpected=[tensor for tensor in fit.unexpected if tensor in chosen],
        unexpected_names=list(filter(named, fit.unexpected_names)),
        non_persistent={t: equal for t, equal in fit.non_persistent.items() if t in chosen},
        unpaired_mismatches=list(filter(named, fit.unpaired_mismatches)),
        obstacles={kind: found for kind, found in obstacles.items() if found or not keys},
    )
