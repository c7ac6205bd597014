"""Builds the model afresh, loads real values, and records one run and what went wrong in it."""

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
from ..running.marks import has_numbers
from ..running.model_folder import read_folder
from ..running.recording import Recorder
from ..session import Session
from ..tensors import has_children, has_plain_values, parameters_in, raw_bytes

_TORCHS_ATTRIBUTES = frozenset(vars(nn.Module()))


def answer(
    session: Session,
    spec: dict[str, Any],
    values: dict[str, Any],
    inputs: list[dict[str, Any]],
    device: str,
    seed: int,
    dtype: str | None = None,
    reads_folder: bool = False,
) -> dict[str, Any]:
    """With `dtype`, the model and its floating inputs are cast to that.

    With `reads_folder`, a Hugging Face model's settings are recorded, and it needs no `inputs`.
    """
    kind = dtype and getattr(torch, dtype)
    model = loaded(session, spec, mapped(values), seed, kind).to(device)
    made, settings = make_inputs(inputs, 0), dict[str, Any]()
    if reads_folder:
        usual, settings = read_folder(model, spec["target"], trusted=spec["trust_remote_code"])
        made = made if inputs else usual
        if not made:
            raise Refusal(f"no input is known for a {type(model).__name__}. Give --input.")
    kind = kind or (model.dtype if spec["kind"] == "pretrained" else None)
    given = changed(made, lambda t: t.to(device, kind if t.is_floating_point() else None))
    unsaved, watch = _unsaved(model), _NonFiniteWatch(model)
    with following(model, watch.enters, watch.leaves, keywords=True) as watch.running:
        try:
            result = call(model, given)
        except Exception as error:
            if "StandIn" in str(error):
                raise Refusal(f"running it needs a package that is absent: {error}") from error
            frames = reversed(traceback.extract_tb(error.__traceback__))
            line = first_own_line((frame.filename, frame.lineno) for frame in frames)
            layer = described(model, watch.running[-1] if watch.running else "", line)
            return {"raised": {**layer, "error": f"{type(error).__name__}: {brief(error, 300)}"}}
    return {
        "non_finite": watch.finding(
            list(tensors_in(result)), is_given=bool(_non_finite_kinds(made) - {"-infinity"})
        ),
        "record": {**watch.recorder.record(made, result), "settings": settings},
        "unsaved": unsaved,
    }


def _non_finite_kinds(value: Any) -> set[str]:
    found = set()
    for tensor in tensors_in(value):
        is_float = has_numbers(tensor) and tensor.is_floating_point() and tensor.element_size() > 1
        if is_float and not tensor.isfinite().all():
            tests = {"NaN": torch.isnan, "infinity": torch.isposinf, "-infinity": torch.isneginf}
            found |= {name for name, test in tests.items() if test(tensor).any()}
    return found


class _NonFiniteWatch:
    def __init__(self, model: nn.Module) -> None:
        self.model = model
        self.running: list[str] = []
        self.recorder = Recorder()
        # The first layer to make NaN or infinity, and whether it is one that never should.
        self.first: tuple[dict[str, Any], bool] | None = None

    def enters(self, name: str, _layer: nn.Module, given: Any) -> None:
        self.recorder.enters(name, given)
        # Masks are full of -infinity.
        kinds = _non_finite_kinds(given) - {"-infinity"}
        if kinds and self.running and self.first is None:
            self.note(self.running[-1], kinds, is_sure=False)

    def leaves(self, name: str, layer: nn.Module, result: Any) -> None:
        has_weights = bool(parameters_in(layer, recurse=False)) and not has_children(layer)
        kinds = _non_finite_kinds(result) - (set() if has_weights else {"-infinity"})
        if kinds and self.first is None:
            self.note(name, kinds, is_sure=has_weights)
        self.recorder.leaves(name, layer, result)

    def note(self, name: str, kinds: set[str], *, is_sure: bool) -> None:
        layer = described(self.model, name, present_line())
        self.first = {**layer, "values": sorted(kinds)}, is_sure

    def finding(self, outputs: list[torch.Tensor], *, is_given: bool) -> dict[str, Any] | None:
        """Code may make a NaN on purpose and replace it later, as a guarded division does."""
        if self.first is None:
            return None
        (layer, is_sure), kinds = self.first, _non_finite_kinds(outputs)
        # Masked logits are -infinity by design.
        reaches = bool(kinds - {"-infinity"}) or (bool(kinds) and is_sure)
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
