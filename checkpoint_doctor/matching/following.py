"""Makes an optimizer's state follow its parameters through a rearrangement, where it can."""

from checkpoint_doctor.core.index import Checkpoint, Form, Optimizer, Tensor
from checkpoint_doctor.core.layout import Dims
from checkpoint_doctor.core.model import ModelIndex, ModelTensor
from checkpoint_doctor.core.steps import Step, Term, compute
from checkpoint_doctor.matching.claims import Claim, Rearrange
from checkpoint_doctor.matching.fit import Fit
from checkpoint_doctor.matching.optimizers import by_position, optimizer_state, parameters_of


def concerns_an_optimizer(claim: Claim, fit: Fit, checkpoint: Checkpoint) -> bool:
    """Tell whether a repair may change the order or the layout of the parameters."""
    wanted = fit.model.tensors
    return bool(checkpoint.optimizers) and any(
        move.sources
        and (move.rearrange or move.formulas != (move.sources[0].key,))
        and any(name not in wanted or wanted[name].parameter for name in move.targets)
        for move in claim.moves
    )


def following_steps(claim: Claim, fit: Fit, checkpoint: Checkpoint) -> list[Step] | None:
    """Return None if the state cannot follow. It is matched to parameters by position alone."""
    how = {move.sources[0]: move.rearrange for move in claim.moves if move.rearrange}
    saved = {
        t: wanted for t, wanted in _in_file_order(fit) if wanted.parameter and not wanted.tied_to
    }
    if len(how) < len(claim.moves) or list(saved.values()) != parameters_of(fit.model):
        return None
    by_shape: dict[Dims, list[Tensor]] = {}
    for tensor in saved:
        by_shape.setdefault(tensor.view.shape, []).append(tensor)
    owners = {o.path: _owners(o, saved, fit.model) for o in checkpoint.optimizers}
    steps = []
    for state, (path, parameter_id) in optimizer_state(checkpoint).items():
        if state.name == "step" or (not state.view.shape and () not in by_shape):
            continue
        owner = owners.get(path, {}).get(parameter_id)
        is_known = owner is not None and owner.view.shape == state.view.shape
        # Without a known owner, it is enough that all parameters of its shape fare alike.
        candidates = [owner] if owner and is_known else by_shape.get(state.view.shape, [])
        outcomes = {_applied(how.get(tensor), state.key) for tensor in candidates}
        if len(outcomes) != 1 or state.form is not Form.DENSE:
            return None
        if (outcome := outcomes.pop()) != state.key:
            steps.append(compute({state.key: outcome}))
    return steps


def _applied(rearrange: Rearrange | None, key: str) -> Term:
    return rearrange(key) if rearrange else key


def _in_file_order(fit: Fit) -> list[tuple[Tensor, ModelTensor]]:
    partners = fit.partners()
    return [(tensor, partners[tensor]) for tensor in fit.names if tensor in partners]


def _owners(
    optimizer: Optimizer, saved: dict[Tensor, ModelTensor], model: ModelIndex
) -> dict[str, Tensor]:
    by_name = {tensor.name: tensor for tensor in saved}
    if named := {i: by_name[name] for i, name in optimizer.names.items() if name in by_name}:
        return named
    in_file = {wanted: tensor for tensor, wanted in saved.items()}
    return {i: in_file[wanted] for i, wanted in (by_position(optimizer, model) or {}).items()}
