"""Tells weights from what else a trainer saves, such as the states of random number generators."""

from checkpoint_doctor.core.dtypes import Kind
from checkpoint_doctor.core.index import Checkpoint
from checkpoint_doctor.matching.weights import Weights, locate_weights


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
