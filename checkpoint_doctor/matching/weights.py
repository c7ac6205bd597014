"""Finds the weights in a file that may hold much else."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace

from checkpoint_doctor.core.dtypes import Kind
from checkpoint_doctor.core.errors import DoctorError, NothingChosenError
from checkpoint_doctor.core.index import Bundle, Checkpoint, Group, GroupKind, Tensor
from checkpoint_doctor.core.keys import is_module_state, join_key
from checkpoint_doctor.core.model import ModelIndex
from checkpoint_doctor.core.text import list_text, suggestion
from checkpoint_doctor.matching.known_names import WEIGHT_ENTRIES
from checkpoint_doctor.matching.names import match_names, whole_copies
from checkpoint_doctor.matching.optimizers import optimizer_state

_USUAL_NAMES = tuple(WEIGHT_ENTRIES)
# Without a model, containers this much smaller than the largest are taken for bookkeeping.
_MINOR_SHARE = 0.1
_MOST_CANDIDATES = 64


@dataclass(slots=True)
class Weights:
    group: Group
    tensors: dict[str, Tensor]
    # Other places that would do as well.
    rivals: list[str] = field(default_factory=list)
    # Other places with the same shapes under other names, such as a student beside its teacher.
    twins: list[str] = field(default_factory=list)
    # Gathered from several containers, with their paths joined by dots.
    flattened: bool = False
    # Part of a larger state dict: the path ends in a prefix of its keys.
    prefixed: bool = False
    # The files beside the weights, whose config may say how they are quantized.
    bundle: Bundle | None = None

    @property
    def path(self) -> str:
        return self.group.path

    @property
    def editable(self) -> bool:
        """Whether keys can be renamed and added where they are."""
        return self.group.kind is GroupKind.MAPPING and not self.flattened

    def key_for(self, name: str) -> str:
        return join_key(self.path, name)

    def require_unambiguous(self, file: str) -> None:
        if self.rivals:
            places = list_text((path or "/" for path in (self.path, *self.rivals)), 8)
            raise DoctorError(
                f"{file} holds weights in several places: {places}. Choose with --key."
            )


def locate_weights(checkpoint: Checkpoint, key: str | None, model: ModelIndex | None) -> Weights:
    return replace(_locate(checkpoint, key, model), bundle=checkpoint.bundle)


def are_weights(weights: Weights) -> bool:
    """Whole numbers and scalars alone are counters, seeds and losses, unless a module had them."""
    from_a_module = bool(weights.tensors) and weights.group.modules is not None
    return from_a_module or any(
        tensor.requires_grad
        or "." in name
        or "weight" in name
        or (tensor.view.shape and tensor.view.dtype.kind not in (Kind.INTEGER, Kind.BOOL))
        for name, tensor in weights.tensors.items()
    )


def has_weights(checkpoint: Checkpoint) -> bool:
    return are_weights(locate_weights(checkpoint, None, None))


def _locate(checkpoint: Checkpoint, key: str | None, model: ModelIndex | None) -> Weights:
    if key is not None:
        return _at(checkpoint, key.strip("/"))
    candidates = every = _candidates(checkpoint)
    if model is not None and len(candidates) > 1:
        candidates = _best_fitting([*candidates, _flattened(checkpoint, "")], model)
    if not candidates:
        bare: dict[str, Tensor] = {
            tensor.key: tensor for tensor in checkpoint.tensors if not tensor.key
        }
        return Weights(checkpoint.groups.get("", Group("")), bare)
    sizes = {id(c): sum(t.view.numel for t in c.tensors.values()) for c in candidates}
    least = _MINOR_SHARE * max(sizes.values())
    unnamed = not any(map(_has_usual_name, candidates))
    major = [
        c
        for c in candidates
        if sizes[id(c)] >= least
        or _has_usual_name(c)
        or (unnamed and any(t.leaf == "weight" for t in c.tensors.values()))
    ]
    # A list, such as a history of losses, is taken only if there is no state dict.
    named = [c for c in major if c.group.kind is not GroupKind.SEQUENCE]
    best, *others = sorted(named or major, key=_name_rank)
    best.rivals = [other.path for other in others if not _same_tensors(best, other)]
    best.twins = [other.path for other in every if _is_twin(best, other)]
    return best if model is None or best.flattened else _among_copies(checkpoint, best, model)


def _among_copies(checkpoint: Checkpoint, weights: Weights, model: ModelIndex) -> Weights:
    """One state dict can hold the model twice, as a student and a teacher."""
    if weights.tensors.keys() >= model.tensors.keys():
        return weights
    prefixes = whole_copies({n: t.view.shape for n, t in weights.tensors.items()}, model)
    if len(prefixes) < 2:
        return weights
    first, *rivals = (weights.key_for(prefix.removesuffix(".")) for prefix in prefixes)
    return replace(_flattened(checkpoint, first), rivals=rivals + weights.rivals)


def _name_rank(weights: Weights) -> int:
    name = weights.path.rpartition("/")[2]
    return _USUAL_NAMES.index(name) if name in _USUAL_NAMES else len(_USUAL_NAMES)


def _has_usual_name(weights: Weights) -> bool:
    return _name_rank(weights) < len(_USUAL_NAMES)


def _same_tensors(first: Weights, second: Weights) -> bool:
    views = [{name: t.view for name, t in w.tensors.items()} for w in (first, second)]
    return views[0] == views[1]


def _is_twin(best: Weights, other: Weights) -> bool:
    if other.path in (best.path, *best.rivals) or len(other.tensors) != len(best.tensors):
        return False
    shapes = [sorted(t.view.shape for t in w.tensors.values()) for w in (best, other)]
    return shapes[0] == shapes[1] and not _same_tensors(best, other)


def _by_group(checkpoint: Checkpoint, tensors: Sequence[Tensor]) -> dict[str, Weights]:
    found: dict[str, Weights] = {}
    for tensor in tensors:
        if tensor.group is not None:
            if tensor.group not in found:
                found[tensor.group] = Weights(checkpoint.groups[tensor.group], {})
            found[tensor.group].tensors[tensor.name] = tensor
    return found


def _candidates(checkpoint: Checkpoint) -> list[Weights]:
    state = optimizer_state(checkpoint)
    groups = _by_group(checkpoint, [t for t in checkpoint.tensors if t not in state])
    found = [
        weights
        for path, weights in groups.items()
        if not any(is_module_state(part) or part == "#constants" for part in path.split("/"))
    ]
    # Scalars and integers alone are losses, counters and random states.
    likely = [
        weights
        for weights in found
        if any(
            t.view.shape and t.view.dtype.kind is not Kind.INTEGER for t in weights.tensors.values()
        )
        or _has_usual_name(weights)
    ]
    return sorted(likely or found, key=lambda weights: -len(weights.tensors))[:_MOST_CANDIDATES]


def _best_fitting(candidates: list[Weights], model: ModelIndex) -> list[Weights]:
    def score(weights: Weights) -> tuple[int, int, bool]:
        shapes = {name: tensor.view.shape for name, tensor in weights.tensors.items()}
        targets = {name: match.name for name, match in match_names(shapes, model).items()}
        wanted = [(n, model.tensors[t]) for n, t in targets.items() if t in model.tensors]
        fitting = sum(shapes[name] == tensor.shape for name, tensor in wanted)
        return len(wanted), fitting, not weights.flattened

    scores = [score(weights) for weights in candidates]
    best = max(scores)
    return [weights for weights, found in zip(candidates, scores, strict=True) if found == best]


def _flattened(checkpoint: Checkpoint, path: str) -> Weights:
    """Gather all that is under a path, which may end within a state dict's keys."""
    state, start = optimizer_state(checkpoint), f"{path.replace('/', '.')}." if path else ""
    dotted = ((tensor.key.replace("/", "."), tensor) for tensor in checkpoint.tensors)
    tensors = {
        key[len(start) :]: tensor
        for key, tensor in dotted
        if (key.startswith(start) or tensor.key == path) and (path or tensor not in state)
    }
    weights = Weights(Group(path), tensors, flattened=True)
    name, first = next(iter(tensors.items()), ("", None))
    if first is not None and first.group is not None and 0 < len(name) < len(first.name):
        weights.prefixed, prefix = True, first.name.removesuffix(name)
        if modules := checkpoint.groups[first.group].modules:
            inside = (module for module in modules if f"{module}.".startswith(prefix))
            weights.group.modules = {module[len(prefix) :]: modules[module] for module in inside}
    return weights


def _at(checkpoint: Checkpoint, path: str) -> Weights:
    groups = _by_group(checkpoint, checkpoint.tensors)
    dotted = path.replace(".", "/")
    if path in groups or dotted in groups:
        return groups[path if path in groups else dotted]
    weights = _flattened(checkpoint, path)
    if not weights.tensors:
        places = list_text((known or "/" for known in groups), 8) or "no place"
        raise NothingChosenError(
            f"{checkpoint.path}: there are no tensors under --key {path}. The file has them in "
            f"{places}.{suggestion(path, groups)}"
        )
    return weights
