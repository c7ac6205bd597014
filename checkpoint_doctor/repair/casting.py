"""Turns `--dtype` into steps, leaving alone what a cast would break."""

from checkpoint_doctor.core.dtypes import DType, Kind
from checkpoint_doctor.core.index import Checkpoint, Form, Tensor
from checkpoint_doctor.core.text import list_text
from checkpoint_doctor.core.values import CastLoss, Values
from checkpoint_doctor.matching.optimizers import optimizer_state
from checkpoint_doctor.matching.state_owners import SECOND_MOMENTS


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
    # Adam divides by its second moments. These are squares of gradients, mostly below the 6e-5 at
    # which float16 starts to lose digits, so they are spared even where none becomes zero.
    is_narrow = dtype.name == "float16" or dtype.size_bytes == 1
    spared = {
        t.key: None
        for t, loss in losses.items()
        if (t in state and loss.vanished) or (is_narrow and _is_second_moment(t, t in state))
    }
    chosen = {t.key: loss for t, loss in losses.items() if t.key not in spared}
    notes = []
    if spared:
        notes.append(
            f"{list_text(spared)} were not cast, since optimizer state underflows in {dtype}."
        )
    if emptied := [key for key, loss in chosen.items() if loss.many_vanish]:
        notes.append(
            f"Over 1% of the values in {list_text(emptied)} were too small, and became zero."
        )
    return chosen, notes


def _is_second_moment(tensor: Tensor, is_state: bool) -> bool:
    """A flat file has no optimizer to go by, and there only Adagrad's `sum` is too plain a name."""
    return tensor.leaf in SECOND_MOMENTS and (is_state or tensor.leaf != "sum")
