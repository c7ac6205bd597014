"""Turns `--dtype` into steps, leaving alone what a cast would break."""

from checkpoint_doctor.core.dtypes import DType, Kind
from checkpoint_doctor.core.index import Checkpoint, Form, Tensor
from checkpoint_doctor.core.text import list_text
from checkpoint_doctor.core.values import CastLoss, Values
from checkpoint_doctor.matching.optimizers import optimizer_state


def tensors_to_cast(
    checkpoint: Checkpoint, tensors: list[Tensor], dtype: DType, values: Values
) -> tuple[dict[str, CastLoss], list[str]]:
    """Return the keys to cast, each with what that does to its values, and notes."""
    state = optimizer_state(checkpoint)
    quantized = {t.key.removesuffix("zero_point") for t in tensors if t.leaf == "zero_point"}
    losses = {
        tensor: values.cast_loss(tensor, dtype) or CastLoss()
        for tensor in tensors
        if tensor.form is Form.DENSE
        and tensor.view.dtype.kind is Kind.FLOAT
        and tensor.view.dtype is not dtype
        # An optimizer counts its steps in a float, which bfloat16 would round from 257 on.
        and not (tensor in state and tensor.name == "step")
        # Quantized layers compute with a float32 bias and scale, whatever the rest is.
        and "_packed_params" not in tensor.key
        and not (tensor.leaf == "scale" and tensor.key.removesuffix("scale") in quantized)
    }
    # Adam divides by its second moments, so one that vanishes makes the next step explode.
    spared = {t.key: None for t, loss in losses.items() if t in state and loss.vanished}
    chosen = {t.key: loss for t, loss in losses.items() if t.key not in spared}
    notes = []
    if spared:
        notes.append(
            f"{list_text(spared)} were not cast, since optimizer state would vanish to zero."
        )
    if emptied := [key for key, loss in chosen.items() if loss.many_vanish]:
        notes.append(
            f"Over 1% of the values in {list_text(emptied)} were too small, and became zero."
        )
    return chosen, notes
