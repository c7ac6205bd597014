"""Turns `--dtype` into steps, leaving alone what a cast would break."""

import re

from checkpoint_doctor.core.dtypes import DType, Kind
from checkpoint_doctor.core.index import Checkpoint, Form, Tensor
from checkpoint_doctor.core.text import list_text
from checkpoint_doctor.core.values import CastLoss, Values
from checkpoint_doctor.matching.conventions.scaled import SIGNS
from checkpoint_doctor.matching.optimizers import optimizer_state
from checkpoint_doctor.matching.quantized import holder
from checkpoint_doctor.matching.state_owners import SECOND_MOMENTS

_COUNTER = re.compile(
    r"(^|_)(steps?|epochs?|it(er(ation)?s?|r)?|updates|count(er)?|batches|seen|averaged)(_|$)(?!size)",
    re.IGNORECASE,
)


def tensors_to_cast(
    checkpoint: Checkpoint, tensors: list[Tensor], dtype: DType, values: Values
) -> tuple[dict[str, CastLoss], list[str]]:
    """Return the keys to cast, each with what that does to its values, and notes."""
    state = optimizer_state(checkpoint)
    counters, coded = _counters(checkpoint), _in_quantized_layers(checkpoint)
    wanted = [
        tensor
        for tensor in tensors
        if tensor.form is Form.DENSE
        and tensor.view.dtype.kind is Kind.FLOAT
        and tensor.view.dtype is not dtype
        # An optimizer counts its steps in a float, which bfloat16 would round from 257 on.
        and not (tensor in state and tensor.name == "step")
    ]
    losses = {
        tensor: values.cast_loss(tensor, dtype) or CastLoss()
        for tensor in wanted
        if tensor not in counters and tensor not in coded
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
    if keys := [tensor.key for tensor in wanted if tensor in coded]:
        notes.append(f"{list_text(keys)} were not cast, since they are quantized codes or scales.")
    if keys := [tensor.key for tensor in wanted if tensor in counters]:
        notes.append(f"{list_text(keys)} were not cast, since they record the training's state.")
    if spared:
        notes.append(
            f"{list_text(spared)} were not cast, since optimizer state underflows in {dtype}."
        )
    if emptied := [key for key, loss in chosen.items() if loss.many_vanish]:
        notes.append(
            f"Over 1% of the values in {list_text(emptied)} were too small, and became zero."
        )
    return chosen, notes


def _counters(checkpoint: Checkpoint) -> set[Tensor]:
    """Return the single numbers that are named as counts, or that lie apart from any weights."""
    with_weights = {tensor.group for tensor in checkpoint.tensors if tensor.view.numel > 1}
    return {
        tensor
        for tensor in checkpoint.tensors
        if tensor.view.numel == 1
        and (
            _COUNTER.search(tensor.leaf)
            or (with_weights and tensor.group not in with_weights and not tensor.view.shape)
        )
    }


def _in_quantized_layers(checkpoint: Checkpoint) -> set[Tensor]:
    """Cast, quantized codes would look like weights, and a rounded scale would change them all."""
    layers: dict[tuple[str | None, str], list[Tensor]] = {}
    for tensor in checkpoint.tensors:
        layers.setdefault((tensor.group, holder(tensor.name)), []).append(tensor)
    coded = {
        tensor
        for layer in layers.values()
        if any(map(_is_code, layer)) and any(SIGNS.has(tensor.leaf) for tensor in layer)
        for tensor in layer
        if tensor.leaf != "bias"
    }
    # torch's quantized layers compute with a float32 bias too.
    return coded | {tensor for tensor in checkpoint.tensors if "_packed_params" in tensor.key}


def may_be_codes(tensor: Tensor) -> bool:
    """Quantized codes take a byte each, or are packed into 32 bits. Masks and indices do not."""
    dtype = tensor.view.dtype
    is_narrow = dtype.name == "int32" or (dtype.size_bytes == 1 and dtype.name != "bool")
    return is_narrow and len(tensor.view.shape) > 1


def _is_code(tensor: Tensor) -> bool:
    return tensor.leaf == "zero_point" or ".quant_state." in tensor.name or may_be_codes(tensor)


def _is_second_moment(tensor: Tensor, is_state: bool) -> bool:
    """In a flat file the name must tell. Adagrad's `sum` is too common a name for that."""
    return tensor.leaf in SECOND_MOMENTS and (is_state or tensor.leaf != "sum")
