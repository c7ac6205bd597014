"""Reads how many steps an optimizer has taken."""

import struct

from checkpoint_doctor.core.index import Checkpoint, View
from checkpoint_doctor.matching.optimizers import optimizer_state

_CODES = {"float32": "f", "float64": "d", "int32": "i", "int64": "q"}


def whole_number(text: str | None) -> int | None:
    return int(text) if text and text.isascii() and text.isdecimal() and len(text) < 20 else None


def steps_taken(checkpoint: Checkpoint) -> int | None:
    """Return the most steps that any parameter has had. One without a gradient skips a step."""
    found = [_scalar(t.view) for t in optimizer_state(checkpoint) if t.name == "step"]
    found += [whole_number(text) for k, text in checkpoint.extras.items() if k.endswith("/step")]
    return max((count for count in found if count is not None), default=None)


def _scalar(view: View) -> int | None:
    code, storage = _CODES.get(view.dtype.name), view.storage
    if not (code and storage and storage.data and view.readable and view.numel == 1):
        return None
    data = storage.data.read(view.byte_range[0], view.dtype.size_bytes)
    (value,) = struct.unpack((">" if storage.big_endian else "<") + code, data)
    # From here on, adding one no longer changes a float32.
    return int(value) if 0 <= value < 2**24 else None
