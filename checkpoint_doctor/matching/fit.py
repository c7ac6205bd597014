"""Sorts every key of the file and of the model under one cause."""

from dataclasses import dataclass, field, replace
from typing import NamedTuple

from checkpoint_doctor.core.index import Form, Tensor, View
from checkpoint_doctor.core.keys import is_module_state
from checkpoint_doctor.core.layout import Dims
from checkpoint_doctor.core.model import Described, Model, ModelIndex, ModelTensor, Offer, Trial
from checkpoint_doctor.core.values import Values
from checkpoint_doctor.matching import obstacles
from checkpoint_doctor.matching.depth import renumberings
from checkpoint_doctor.matching.guesses import guess_renames
from checkpoint_doctor.matching.names import Cause, Match, match_names, rename_modules
from checkpoint_doctor.matching.obstacles import Obstacle
from checkpoint_doctor.matching.predict import predict_trial
from checkpoint_doctor.matching.ties import values_after_load
from checkpoint_doctor.matching.weights import Weights


class Pair(NamedTuple):
    tensor: Tensor
    wanted: ModelTensor

    def settles(self, other: ModelTensor) -> View | None:
        """Return the values that loading this gives to a tensor that shares its memory."""
        if self.tensor.form is not Form.DENSE and self.wanted.tie != other.tie:
            return None
        return values_after_load(self.tensor.view, self.wanted, other)


@dataclass(slots=True)
class Fit:
    model: ModelIndex
    weights: Weights
    # The loader's verdict on the file as it is, and once the provable renames are made.
    as_saved: Trial
    trial: Trial
    has_fresh_values: bool
    # All of the model's tensors, unless `--only` narrows them.
    chosen_model_tensors: list[ModelTensor]
    renames: dict[Tensor, Match] = field(default_factory=dict)
    # The same for entries that are no tensors, such as `_extra_state`.
    entry_renames: dict[str, str] = field(default_factory=dict)
    pairs: list[Pair] = field(default_factory=list)
    guesses: list[Pair] = field(default_factory=list)
    missing: list[str] = field(default_factory=list)
    # Missing keys, each with the pair that gives it its values through a tie.
    tied_absent: dict[ModelTensor, Pair] = field(default_factory=dict)
    unexpected: list[Tensor] = field(default_factory=list)
    # Unexpected entries that are no tensors of the file.
    unexpected_names: list[str] = field(default_factory=list)
    # Unexpected keys that the model keeps as non-persistent buffers, and whether with equal values.
    non_persistent: dict[Tensor, bool | None] = field(default_factory=dict)
    # Keys that the loader finds of another shape, but that are paired with none of ours.
    unpaired_mismatches: list[str] = field(default_factory=list)
    obstacles: dict[Obstacle, list[str]] = field(default_factory=dict)

    @property
    def shares_any_tensor(self) -> bool:
        """Without one, dropping and filling would leave nothing of the file."""
        return bool(self.pairs or self.guesses)

    def name_of(self, tensor: Tensor) -> str:
        return self.renames[tensor].name if tensor in self.renames else tensor.name

    def pairs_by_memory(self) -> dict[str, list[Pair]]:
        """Group the pairs that share memory in the model, the largest first."""
        groups: dict[str, list[Pair]] = {}
        for pair in self.pairs:
            groups.setdefault(pair.wanted.memory, []).append(pair)
        for pairs in groups.values():
            pairs.sort(key=lambda pair: -pair.tensor.view.numel)
        return groups


def fit_weights(weights: Weights, model: Model, values: Values | None) -> Fit:
    index = model.index
    entries: dict[str, Dims] = dict.fromkeys(filter(is_module_state, weights.group.others), ())
    matches = match_names(_shapes(weights.tensors) | entries, index)
    renames = {name: match.name for name, match in matches.items() if match.cause is not Cause.SAME}
    renames = {} if renames.keys() <= entries.keys() else renames
    as_saved = trial = _try(model, weights, {})
    if as_saved.predicted and index.saved_as and _has_saved_names(weights, index.saved_as, index):
        # The loader fuses or renames tensors, and gave up. Only the names in its files can say why.
        outline = replace(index, tensors=index.saved_as, saved_as=None)
        return fit_weights(weights, Described(outline, as_saved.predicted), values)
    # from_pretrained handles the base model's prefix and old names itself.
    handled = index.loader.adapts_names and _complete(as_saved)
    if renames and not handled:
        trial = _try(model, weights, renames)
        wrapped = any("module." in name or "_orig_mod." in name for name in renames)
        if index.loader.adapts_names and as_saved.predicted and not wrapped:
            as_saved, handled = trial, True
        elif _objections(trial) > _objections(as_saved):
            trial, renames = as_saved, {}
        elif index.loader.adapts_names and trial.missing == as_saved.missing:
            handled = True
    fit = Fit(index, weights, as_saved, trial, model.has_values, list(index.tensors.values()))
    if not handled:
        fit.renames = {t: matches[name] for name, t in weights.tensors.items() if name in renames}
        fit.entry_renames = {name: renames[name] for name in entries if name in renames}
    _sort_keys(fit, {renames.get(name, name): t for name, t in weights.tensors.items()})
    if fit.non_persistent and values is not None:
        _compare_buffers(fit, model, values)
    return fit


def _has_saved_names(weights: Weights, saved: dict[str, ModelTensor], model: ModelIndex) -> bool:
    return any(name in saved and name not in model.tensors for name in weights.tensors)


def _complete(trial: Trial) -> bool:
    return not (trial.missing or trial.error)


def _objections(trial: Trial) -> int:
    return len(trial.missing) + len(trial.unexpected)


def _try(model: Model, weights: Weights, renames: dict[str, str]) -> Trial:
    modules, versions = weights.group.modules, None
    if modules is not None:
        versions = {
            new: modules[old].version for new, old in rename_modules(modules, renames).items()
        }
    tensors = {
        renames.get(n, n): (t.view.dtype.name, t.view.shape) for n, t in weights.tensors.items()
    }
    offer = Offer(tensors, tuple(renames.get(n, n) for n in weights.group.others), versions)
    trial = model.trial(offer)
    return trial if isinstance(trial, Trial) else predict_trial(model.index, offer, trial)


def _sort_keys(fit: Fit, tensors: dict[str, Tensor]) -> None:
    model, trial = fit.model, fit.trial
    claimed = _claim_obstacles(fit, tensors)
    present = {name: tensor for name, tensor in tensors.items() if name not in claimed}
    if trial.missing and trial.unexpected:
        wanted_shapes = {name: tensor.shape for name, tensor in model.tensors.items()}
        moves = renumberings(_shapes(present), wanted_shapes)
        fit.guesses = [Pair(present.pop(old), model.tensors[new]) for old, new in moves.items()]
        claimed |= set(moves.values())
    fit.pairs = [
        Pair(t, model.tensors[name]) for name, t in present.items() if name in model.tensors
    ]
    missing = _sort_missing(fit, trial.missing - claimed)
    extra = {name: t for name, t in present.items() if name in trial.unexpected}
    fit.non_persistent = {
        extra.pop(name): None for name in list(extra) if name in model.non_persistent
    }
    guesses = guess_renames(
        _shapes(extra),
        {n: t.shape for n in missing if (t := model.tensors.get(n)) and t.shape is not None},
        ordered=_order_is_evidence(fit.weights, missing),
    )
    guesses = {old: new for old, new in guesses.items() if new in model.tensors}
    fit.guesses += [Pair(extra.pop(old), model.tensors[new]) for old, new in guesses.items()]
    guessed = set(guesses.values())
    fit.missing = [name for name in missing if name not in guessed]
    fit.unexpected = list(extra.values())
    fit.unexpected_names = sorted(trial.unexpected - tensors.keys() - claimed)
    fit.unpaired_mismatches = sorted(trial.mismatched - tensors.keys() - claimed)


def _shapes(tensors: dict[str, Tensor]) -> dict[str, Dims]:
    return {name: tensor.view.shape for name, tensor in tensors.items()}


def _sort_missing(fit: Fit, names: frozenset[str]) -> list[str]:
    """Note the keys whose tie is in the file, and return the others in the model's order."""
    if not names:
        return []
    largest = {memory: pairs[0] for memory, pairs in fit.pairs_by_memory().items()}
    by_tie = {pair.wanted.tie: pair for pair in reversed(fit.pairs)}
    missing = []
    for name in filter(names.__contains__, dict.fromkeys([*fit.model.tensors, *sorted(names)])):
        wanted = fit.model.tensors.get(name)
        source = by_tie.get(wanted.tie, largest.get(wanted.memory)) if wanted else None
        if wanted and source and source.settles(wanted):
            fit.tied_absent[wanted] = source
        else:
            missing.append(name)
    return missing


def _order_is_evidence(weights: Weights, missing: list[str]) -> bool:
    """The safetensors library sorts by dtype and name, which hides the order of the layers."""
    tensors = list(weights.tensors.values())
    names = [t.name for t in tensors if t.view.dtype is tensors[0].view.dtype]
    modules = [name.rpartition(".")[0] for name in missing]
    was_sorted = weights.group.modules is None and names == sorted(names)
    return not was_sorted or modules == sorted(modules)


def _claim_obstacles(fit: Fit, tensors: dict[str, Tensor]) -> set[str]:
    """An obstacle explains the wall of missing and unexpected keys that comes with it."""
    model, trial = fit.model, fit.trial
    if handled := obstacles.quantizer_keys(tensors, model):
        return handled
    if not (trial.missing or trial.unexpected or trial.mismatched) and not any(
        tensor.subclass for tensor in tensors.values()
    ):
        return set()
    found = {
        Obstacle.ADAPTER: obstacles.adapter_keys(tensors, model, bool(trial.missing)),
        Obstacle.UNGATHERED: obstacles.ungathered_keys(tensors, model),
        Obstacle.SCALES: obstacles.scaled_keys(tensors, model, trial),
        Obstacle.PARAMETRIZED: obstacles.parametrized_keys(trial),
    }
    claimed = {name for names in found.values() for name in names}
    for obstacle, names in found.items():
        if names:
            fit.obstacles[obstacle] = [
                tensors[name].key if name in tensors else fit.weights.key_for(name)
                for name in names
            ]
    flat = any(name not in model.tensors for name in found[Obstacle.UNGATHERED])
    if found[Obstacle.ADAPTER] or flat:
        fit.renames = {}
        claimed |= trial.missing | trial.unexpected
    return claimed


def _compare_buffers(fit: Fit, model: Model, values: Values) -> None:
    names = {tensor: fit.name_of(tensor) for tensor in fit.non_persistent}
    fresh = model.fresh(list(names.values())) if model.has_values else {}
    for tensor, name in names.items():
        if name in fresh:
            fit.non_persistent[tensor] = values.equal(tensor.view, fresh[name])
        elif name.endswith("position_ids") and values.counts_up(tensor.view):
            fit.non_persistent[tensor] = True
