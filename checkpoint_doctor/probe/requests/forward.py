"""Builds the model afresh, loads real values, runs it once, and says what went wrong where."""

from __future__ import annotations

import traceback
import zlib
from typing import Any

import torch
from torch import nn

from ..failures import Refusal, brief
from ..running.inputs import call, changed, make_inputs, tensors_in
from ..running.layers import described, first_own_line, following, present_line
from ..running.loading import loaded, mapped
from ..running.marks import comparable, has_numbers
from ..session import Session
from ..tensors import has_children, has_plain_values, parameters_in, raw_bytes

_MOST_LAYER_CALLS = 20_000
_TORCHS_ATTRIBUTES = frozenset(vars(nn.Module()))


def answer(
    session: Session,
    spec: dict[str, Any],
    values: dict[str, Any],
    inputs: list[dict[str, Any]],
    device: str,
    seed: int,
    dtype: str | None = None,
) -> dict[str, Any]:
    """With `dtype`, the model and its floating inputs are cast to that."""
    kind = dtype and getattr(torch, dtype)
    model = loaded(session, spec, mapped(values), seed, kind).to(device)
    made = make_inputs(inputs, 0)
    given = changed(made, lambda t: t.to(device, kind if t.is_floating_point() else None))
    unsaved, watch = _unsaved(model), _Watch(model)
    with following(model, watch.enters, watch.leaves) as watch.running:
        try:
            outputs = list(tensors_in(call(model, given)))
        except Exception as error:
            if "StandIn" in str(error):
                raise Refusal(f"running it needs a package that is absent: {error}") from error
            frames = reversed(traceback.extract_tb(error.__traceback__))
            line = first_own_line((frame.filename, frame.lineno) for frame in frames)
            layer = described(model, watch.running[-1] if watch.running else "", line)
            return {"raised": {**layer, "error": f"{type(error).__name__}: {brief(error, 300)}"}}
    return {
        "non_finite": watch.culprit(outputs, is_given=bool(_faults(made) - {"-infinity"})),
        "outputs": [_sample(output, 4096) for output in outputs],
        "are_floats": [output.is_floating_point() for output in outputs],
        "layers": watch.samples,
        "unsaved": unsaved,
    }


def _sample(tensor: torch.Tensor, most: int) -> list[float]:
    if not has_numbers(tensor):
        return []
    flat = tensor.reshape(-1)
    # A stride would keep to one column.
    places = torch.randint(len(flat), (most,), generator=torch.Generator().manual_seed(0))
    flat = flat if len(flat) <= most else flat[places]
    # float16's lowest number, which masks are filled with, is too high for `comparable` to know.
    is_mask = flat == torch.finfo(flat.dtype).min if flat.dtype is torch.float16 else None
    return comparable(flat if is_mask is None else flat.masked_fill(is_mask, 0)).tolist()


def _faults(value: Any) -> set[str]:
    found = set()
    for tensor in tensors_in(value):
        is_float = has_numbers(tensor) and tensor.is_floating_point() and tensor.element_size() > 1
        if is_float and not tensor.isfinite().all():
            tests = {"NaN": torch.isnan, "infinity": torch.isposinf, "-infinity": torch.isneginf}
            found |= {name for name, test in tests.items() if test(tensor).any()}
    return found


class _Watch:
    def __init__(self, model: nn.Module) -> None:
        self.model = model
        self.running: list[str] = []
        self.samples: list[tuple[str, str, list[float]]] = []
        # Each layer that made such values, and whether it is one that should never do so.
        self.suspects: list[tuple[dict[str, Any], bool]] = []

    def enters(self, name: str, _layer: nn.Module, given: Any) -> None:
        # Masks are full of -infinity.
        faults = _faults(given) - {"-infinity"}
        if faults and self.running and not self.suspects:
            self.suspect(self.running[-1], faults, is_sure=False)

    def leaves(self, name: str, layer: nn.Module, result: Any) -> None:
        weighs = bool(parameters_in(layer, recurse=False)) and not has_children(layer)
        faults = _faults(result) - (set() if weighs else {"-infinity"})
        if faults and not self.suspects:
            self.suspect(name, faults, is_sure=weighs)
        first = next(tensors_in(result), None)
        if first is not None and len(self.samples) < _MOST_LAYER_CALLS:
            self.samples.append((name, present_line(), _sample(first, 64)))

    def suspect(self, name: str, faults: set[str], *, is_sure: bool) -> None:
        layer = described(self.model, name, present_line())
        self.suspects.append(({**layer, "values": sorted(faults)}, is_sure))

    def culprit(self, outputs: list[torch.Tensor], *, is_given: bool) -> dict[str, Any] | None:
        """Code may make a NaN on purpose and replace it later, as a guarded division does."""
        if not self.suspects:
            return None
        (layer, is_sure), faults = self.suspects[0], _faults(outputs)
        # Masked logits are -infinity by design.
        reaches = bool(faults - {"-infinity"}) or (bool(faults) and is_sure)
        if not reaches and not (is_sure and layer["values"] != ["-infinity"]):
            return None
        return {**layer, "reaches_output": reaches, "given": is_given}


def _unsaved(model: nn.Module) -> dict[str, int]:
    """Return a checksum of each tensor that the model holds and its state dict does not."""
    saved = {id(tensor) for tensor in model.state_dict(keep_vars=True).values()}
    found = {}
    for path, layer in model.named_modules():
        attributes = {n: v for n, v in vars(layer).items() if n not in _TORCHS_ATTRIBUTES}
        for leaf, value in {**layer._buffers, **attributes}.items():
            held = _held(value)
            plain = [t for t in held if id(t) not in saved and has_plain_values(t)]
            if plain:
                checksum = sum(zlib.crc32(raw_bytes(tensor)) for tensor in plain)
                found[f"{path}.{leaf}" if path else leaf] = checksum
    return found


def _held(value: Any) -> list[torch.Tensor]:
    if isinstance(value, dict):
        value = list(value.values())
    items = value if isinstance(value, (list, tuple)) else [value]
    return [
        tensor
        for item in items
        for tensor in (
            parameters_in(item).values() if isinstance(item, nn.Module) else tensors_in(item)
        )
    ]
