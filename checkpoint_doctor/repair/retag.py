"""Which tensors `--map-location` may move. Some work only on the CPU."""

import re

from checkpoint_doctor.core.dtypes import UINT8
from checkpoint_doctor.core.index import Checkpoint, Form, Tensor
from checkpoint_doctor.core.steps import Step
from checkpoint_doctor.formats.pickled.edit import retagged
from checkpoint_doctor.matching.optimizers import optimizer_state

# The state of torch's CPU generator has this size, under any name.
_GENERATOR_BYTES = 5056
_GENERATOR_NAME = re.compile("rng|random|generator", re.IGNORECASE)
# Trainer keeps these in a file of their own, each under the name of its device.
_DEVICE_NAMES = ("cpu", "cuda", "mps", "xpu")


def staying_on_cpu(checkpoint: Checkpoint, device: str) -> dict[Tensor, str]:
    """Return each tensor that would break loading or resuming on `device`, with the reason."""
    if device == "cpu":
        return {}
    state, reasons = optimizer_state(checkpoint), {}
    for tensor in checkpoint.tensors:
        view = tensor.view
        if tensor.form is Form.META:
            continue
        if _is_generator_state(tensor):
            reasons[tensor] = "a random generator takes its state only from there"
        elif tensor in state and tensor.leaf == "step" and view.numel == 1:
            reasons[tensor] = "an optimizer keeps its step count there"
        elif device.startswith("mps") and view.dtype.name in ("float64", "complex128"):
            reasons[tensor] = "mps has no double precision"
    return reasons


def _is_generator_state(tensor: Tensor) -> bool:
    view = tensor.view
    is_named = _GENERATOR_NAME.search(tensor.key) or tensor.key.partition("/")[0] in _DEVICE_NAMES
    is_bytes = view.dtype is UINT8 and len(view.shape) == 1
    return is_bytes and (view.numel == _GENERATOR_BYTES or (bool(is_named) and view.numel < 1024))


def apply_retag(checkpoint: Checkpoint, step: Step) -> Checkpoint:
    device = step.argument("device")
    staying = {s for tensor in staying_on_cpu(checkpoint, device) for s in tensor.storages()}
    return retagged(checkpoint, device, staying)
