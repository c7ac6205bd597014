"""One port from its start to its proof: both models, their inputs, and the search."""

from __future__ import annotations

import os
import sys
import time
from typing import Any

import torch
from torch import nn

from ..failures import Refusal, brief, where
from ..places import is_users
from ..running.inputs import MASK, Inputs, call, changed, make_inputs
from ..running.layers import following
from ..running.loading import built, loaded, mapped
from ..running.outputs import Outputs, counterparts, difference, outputs_in, weights_behind
from ..running.usual_input import padded, usual_inputs
from ..session import Session
from ..tensors import layers_in
from .arrangement import arrangement, copy_indices
from .attempt import PortAttempt
from .options import TOLERANCE
from .parting import parting
from .search import Search
from .sides import NewSide, OldSide, set_values
from .trace import record

# Of the largest output. Trained weights can magnify rounding more than the search's random ones.
_PROOF_TOLERANCE = 1e-4
_FEW_ELEMENTS = 1 << 22
_SEARCH_SEED, _PROOF_SEEDS = 1, (2, 3)
# Not one that training may have used, so that a buffer drawn at random is no constant.
_UNUSUAL_SEED = 7919


class Port:
    def __init__(
        self,
        session: Session,
        old: dict[str, Any],
        new: dict[str, Any],
        values: dict[str, Any],
        inputs: list[dict[str, Any]],
        device: str,
    ) -> None:
        self._session, self._new_spec, self._device = session, new, device
        before = set(sys.modules)
        state = mapped(values)
        self._old = OldSide(loaded(session, old, state, 0, torch.float32), state, device)
        self._constants = self._old.constants(state, lambda: built(session, old, _UNUSUAL_SEED))
        session.sources.clear()
        session.makers.clear()
        _forget_users_modules(set(sys.modules) - before)
        model = built(session, new, 0).float().to(device)
        model.eval()
        _keep_operations_apart(self._old.model, model)
        usual = [] if inputs else usual_inputs(self._old.model, model)
        self._input_specs = inputs or usual or usual_inputs(model, self._old.model)
        # The model whose config says how to pad. Values at the padding would mislead the search.
        has_mask = not inputs and any(spec["name"] == MASK for spec in self._input_specs)
        self._pads_like = (self._old.model if usual else model) if has_mask else None
        if not self._input_specs:
            raise Refusal(
                "a port runs both models, so it needs --input, such as 'float32[1,3,224,224]' or "
                "'int64[2,7]<50'."
            )
        given = self._inputs(_PROOF_SEEDS[0])
        # This also gives lazy modules their shapes.
        _run(self._old.model, given, "--from-model")
        _run(model, given, "--model")
        if sum(tensor.numel() for tensor in state.values()) < _FEW_ELEMENTS:
            # Threads would spend longer waiting for each other than working.
            torch.set_num_threads(1)
        self._search_inputs = self._other_inputs()
        self._old.randomise()
        self._trace = record(self._old.model, self._old.weights, self._search_inputs)
        self._new = NewSide(model, self._old.weights)
        self._indices = copy_indices(self._old, self._new)
        self._search = Search(self._new, self._trace, self._search_inputs)

    def _inputs(self, seed: int) -> Inputs:
        def placed(tensor: torch.Tensor) -> torch.Tensor:
            return (tensor.float() if tensor.is_floating_point() else tensor).to(self._device)

        inputs: Inputs = changed(make_inputs(self._input_specs, seed), placed)
        return inputs

    def _other_inputs(self) -> Inputs:
        """A file holds one input only, and that is kept for the proof."""
        inputs = self._inputs(_SEARCH_SEED)
        if all(spec["kind"] in ("random", "ones") for spec in self._input_specs):
            return inputs
        torch.manual_seed(_SEARCH_SEED)
        varied: Inputs = changed(inputs, _varied)
        try:
            call(self._old.model, varied)
        # The model may want its lengths sorted, or the like.
        except Exception:
            return inputs
        return varied

    def described_inputs(self) -> dict[str, Any]:
        return {"specs": self._input_specs, "is_padded": self._pads_like is not None}

    def search(self, seconds: float) -> dict[str, Any]:
        """Go on for about this long, and say how far it has got."""
        end, goes_on = time.monotonic() + seconds, True
        while goes_on and time.monotonic() < end:
            goes_on = self._search.step()
        placed = len(self._search.best.pieces) if self._search.best else 0
        return {"goes_on": goes_on, "placed": placed, "total": len(self._new.tensors)}

    def conclude(self) -> dict[str, Any]:
        best = self._search.best
        assert best is not None
        if self._search.is_solved:
            found = arrangement(self._old, self._new, best, self._indices)
            return {**found, "constants": self._constants}
        # Later attempts have overwritten the values that the best one gave.
        PortAttempt(self._new, self._search.old_uses, best.choices).run(self._search_inputs)
        for name, tensor in self._new.tensors.items():
            if name not in best.pieces and name in self._new.saved.learnt:
                tensor.uniform_(0.01, 0.02)
        trace = record(self._new.model, self._new.tensors, self._search_inputs)
        found = parting(self._old.model, self._trace, self._new.model, trace, TOLERANCE)
        return {"parting": {**found, "lacking": best.lacking}}

    def prove(self, values: dict[str, Any], rounded: dict[str, str]) -> dict[str, Any]:
        """Load the output into a new build. `rounded` has the dtypes that keys were cast to."""
        old, real = self._old, dict(self._old.real)
        for name, key in old.keys.items():
            if key in rounded and real[name].is_floating_point():
                real[name] = real[name].to(getattr(torch, rounded[key])).float()
        set_values(old.model, old.saved, real)
        model = loaded(self._session, self._new_spec, mapped(values), 1, torch.float32).to(
            self._device
        )
        runs = []
        for seed in _PROOF_SEEDS:
            inputs, mask = self._inputs(seed), None
            if self._pads_like is not None:
                inputs = padded(inputs, self._pads_like, may_lead=seed != _PROOF_SEEDS[0])
                mask = dict(inputs)[MASK]
            outputs = _run(old.model, inputs, "--from-model"), _run(model, inputs, "--model")
            runs.append((difference(*outputs, mask), inputs, outputs[0]))
        worst, inputs, wanted = max(runs, key=lambda run: run[0].share)
        if worst.within(_PROOF_TOLERANCE):
            return {
                "difference": max(run[0].largest for run in runs),
                "scale": worst.scale,
                "uncompared": _uncompared(model, inputs, wanted, outputs[1]),
            }
        old.set(real)
        traces = (
            record(old.model, old.weights, inputs),
            record(model, NewSide(model, {}).tensors, inputs),
        )
        found = parting(old.model, traces[0], model, traces[1], _PROOF_TOLERANCE)
        has_nan = any(tensor.isnan().any() for tensor in wanted.values())
        return {"difference": worst.largest, "scale": worst.scale, "parting": found, "nan": has_nan}


def _uncompared(model: nn.Module, inputs: Inputs, old: Outputs, new: Outputs) -> list[str]:
    """Name the outputs that the old model lacks. None may have weights that only it would prove."""
    pairs = counterparts(old, new)
    names = [".".join(map(str, path)) for path in new if path not in pairs]
    if names:
        for parameter in model.parameters():
            parameter.requires_grad_(parameter.is_floating_point())
        new = outputs_in(call(model, inputs, gradients=True))
        alone = weights_behind([*new.values()]) - weights_behind([new[path] for path in pairs])
        for name in (name for name, tensor in model.named_parameters() if id(tensor) in alone):
            raise Refusal(
                f"{name} only shows in outputs of --model ({', '.join(names[:4])}) that "
                "--from-model does not return under that name or in that position, so nothing "
                "proves it. Make the two return the same."
            )
    return names


def _varied(tensor: torch.Tensor) -> torch.Tensor:
    """Masks stay as they are."""
    if len(torch.unique(tensor)) <= 2 and not (tensor.is_floating_point() and tensor.dim() > 2):
        return tensor
    if tensor.is_floating_point():
        return tensor + torch.rand_like(tensor) * (0.1 + tensor.std().nan_to_num(0.0))
    return tensor.flip(-1)


def _run(model: nn.Module, inputs: Inputs, flag: str) -> Outputs:
    with following(model) as running:
        try:
            outputs = outputs_in(call(model, inputs))
        except Exception as error:
            layer = f" in {running[-1]}" if running and running[-1] else ""
            raise Refusal(
                f"{flag} cannot run on the input: {type(error).__name__}{layer}{where(error)}: "
                f"{brief(error, 300).rstrip('.')}. Give an --input that both models take."
            ) from error
    if not outputs:
        raise Refusal(f"{flag} returns no tensor, so there is nothing to compare.")
    return outputs


def _forget_users_modules(names: set[str]) -> None:
    """Two repositories may each have a `models` or a `utils` of their own."""
    for name in names:
        attributes = getattr(sys.modules[name], "__dict__", {})
        paths = [attributes.get("__file__"), *(attributes.get("__path__") or ())]
        if any(isinstance(path, str) and is_users(path) and os.path.exists(path) for path in paths):
            del sys.modules[name]


def _keep_operations_apart(*models: nn.Module) -> None:
    """Fused kernels hide the uses of weights, and TF32 rounds too coarsely to compare."""
    backends: Any = torch.backends
    if hasattr(backends, "mha"):
        backends.mha.set_fastpath_enabled(False)
    backends.cudnn.enabled = backends.cuda.matmul.allow_tf32 = False
    if any(isinstance(layer, nn.RNNBase) for model in models for layer in layers_in(model)):
        backends.mkldnn.enabled = False
