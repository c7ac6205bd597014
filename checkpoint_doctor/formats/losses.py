"""Defects that any format can have: bytes that are missing, and views that reach too far."""

from checkpoint_doctor.core import limits
from checkpoint_doctor.core.defects import SALVAGE_THE_REST, Defect, Fault, Remedy, over_limit
from checkpoint_doctor.core.index import Checkpoint, Form
from checkpoint_doctor.core.text import count_text, dims_text


def report_truncation(checkpoint: Checkpoint, missing_bytes: int, symptom: str) -> None:
    """`symptom` is what the format's loader says about such a file."""
    keys = checkpoint.keys_using({s for s in checkpoint.storages if not s.complete})
    lost = f"{len(keys):,} of {count_text(len(checkpoint.tensors), 'tensor')}"
    message = (
        f"The file is cut short: {missing_bytes:,} bytes are missing, and with them {lost}. "
        f'Loading fails with "{symptom}".'
    )
    checkpoint.defects.append(
        Defect(Fault.TRUNCATED, message, SALVAGE_THE_REST, keys, Remedy.SALVAGE)
    )


def check_bounds(checkpoint: Checkpoint) -> None:
    if len(checkpoint.tensors) > limits.TENSORS:
        raise over_limit("The number of tensors", limits.TENSORS)
    keys, example = [], None
    for tensor in checkpoint.tensors:
        # Four-bit quantized types pack several elements into each byte.
        packed = tensor.form is Form.QUANTIZED and "x" in tensor.view.dtype.name
        for view in tensor.parts if packed else (tensor.view, *tensor.parts):
            # An empty tensor has no size, but its other dimensions can overflow a stride.
            extent = view.size_bytes or max((0, *view.shape, *view.stride))
            if view.reaches_outside or extent > limits.INT64_MAX:
                keys.append(tensor.key)
                example = example or view
                break
    if example is not None:
        size_bytes = example.storage.size_bytes if example.storage else 0
        message = (
            "A tensor reaches outside its storage, or its size overflows: shape "
            f"{dims_text(example.shape)} with stride {dims_text(example.stride)} at offset "
            f"{example.offset_elements:,}, in a storage of {size_bytes:,} bytes. Loading fails "
            'with "Trying to resize storage that is not resizable" or an overflow.'
        )
        checkpoint.defects.append(
            Defect(Fault.OUT_OF_BOUNDS, message, SALVAGE_THE_REST, tuple(keys), Remedy.SALVAGE)
        )
