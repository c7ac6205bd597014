"""The arithmetic of merging one LoRA layer."""

from math import prod

from checkpoint_doctor.bundles.adapters.contents import AdaptedLayer
from checkpoint_doctor.core.layout import Dims
from checkpoint_doctor.core.steps import Term, formula


def scaled(term: Term, scale: float) -> Term:
    return term if scale == 1 else formula("multiply", term, formula("constant", values=scale))


def merged_weight(
    weight: Term, shape: Dims, layer: AdaptedLayer, scale: float, *, transposed: bool
) -> Term:
    """An embedding, and GPT-2's Conv1D, are `transposed`: their outputs are the last axis."""
    assert layer.down is not None and layer.up is not None
    down: Term = layer.down.key
    up: Term = layer.up.key
    if len(shape) > 2:
        down = formula("reshape", down, shape=(layer.rank, prod(shape[1:])))
        up = formula("reshape", up, shape=(shape[0], layer.rank))
    # Scaling a thin matrix saves a pass over the wide one.
    up = scaled(up, scale)
    if transposed:
        up, down = (formula("permute", term, axes=(1, 0)) for term in (down, up))
    change = formula("matmul", up, down)
    if len(shape) > 2:
        change = formula("reshape", change, shape=shape)
    total = formula("add", weight, change)
    if layer.magnitude is None:
        return total
    # DoRA gives each output the length that was learnt for it.
    inputs = (0,) if transposed else tuple(range(1, len(shape)))
    kept = tuple(1 if axis in inputs else size for axis, size in enumerate(shape))
    lengths = formula("reshape", layer.magnitude.key, shape=kept)
    factor = formula("divide", lengths, formula("norm", total, axes=inputs))
    return formula("multiply", total, factor)
