"""What one forward pass computed, in a form that is small enough to store."""

import base64
import math
import struct
from typing import Any, NamedTuple

from checkpoint_doctor.core.layout import Dims
from checkpoint_doctor.core.running import LayerInfo


class TensorSketch(NamedTuple):
    """A small tensor's values, or sums of a large one's that keep distances and angles."""

    shape: Dims
    values: tuple[float, ...]
    # How many values are NaN or infinity. They count as 0 in `values`.
    faults: int
    # For an output that may be scores: the top class of each row.
    top: tuple[int, ...]


# By name or position.
Sketches = dict[str, TensorSketch]


class LayerCall(NamedTuple):
    layer: LayerInfo
    given: Sketches
    result: Sketches


class ForwardRecord(NamedTuple):
    # The coarsest that any layer computed in.
    dtype: str
    inputs: Sketches
    outputs: Sketches
    # In the order in which they returned, so a layer comes before the one that called it.
    calls: tuple[LayerCall, ...]
    # Of a Hugging Face folder: its tokenizer, labels and the like, each with its fields.
    settings: dict[str, dict[str, str]]
    # The plain data that this was read from.
    data: dict[str, Any]


def record_from(data: dict[str, Any]) -> ForwardRecord:
    """Read the probe's reply, or a stored one."""
    calls = (
        LayerCall(
            LayerInfo(str(call["name"]), str(call["kind"]), str(call.get("line", ""))),
            _sketches(call["given"]),
            _sketches(call["result"]),
        )
        for call in data["calls"]
    )
    settings = {
        owner: {name: str(value) for name, value in fields.items()}
        for owner, fields in data["settings"].items()
    }
    inputs, outputs = _sketches(data["inputs"]), _sketches(data["outputs"])
    return ForwardRecord(str(data["dtype"]), inputs, outputs, tuple(calls), settings, data)


def _sketches(data: dict[str, Any]) -> Sketches:
    found = {}
    for name, sketch in data.items():
        raw = base64.b64decode(sketch["values"], validate=True)
        values = struct.unpack(f"<{len(raw) // 4}f", raw)
        if not all(map(math.isfinite, values)):
            raise ValueError("a sketch holds finite numbers")
        shape, top = tuple(map(int, sketch["shape"])), tuple(sketch.get("top", ()))
        found[name] = TensorSketch(shape, values, int(sketch["faults"]), top)
    return found
