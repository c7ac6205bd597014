"""Sketches what a loaded model takes and gives, so that two trials can be compared."""

from __future__ import annotations

import os
from collections.abc import Iterator
from contextlib import suppress
from typing import Any

import torch
from torch import nn
from torch.nn.modules.loss import _Loss

from .. import files
from ..first_calls import FirstCalls, has_tensors
from ..layer_calls import on_each_call
from ..outline import tensors_among
from ..samples import is_traced, plainly, sample_of
from ..sources import Sources
from ..steps import on_each_step
from ..watch import Watch
from ..wrapping import Call, wrap
from .events import Called, Scored, Sketch, Unpickles
from .progress import Counts

_MOST_CALLS, _MOST_TENSORS = 48, 6
_FEWEST_TOKENS, _MOST_TOKENS = 16, 256


def sketches(value: object) -> list[Sketch]:
    found = []
    with plainly():
        for _, tensor in zip(range(_MOST_TENSORS), tensors_among(value)):
            # Sparse, sharded and complex tensors are passed over.
            with suppress(RuntimeError, TypeError):
                numbers = tensor.detach().as_subclass(torch.Tensor).float().nan_to_num(7, 9, -9)
                if sample := sample_of(numbers):
                    total, norm = float(numbers.sum()), float(numbers.norm())
                    shape = tuple(tensor.shape)
                    found.append(Sketch(shape=shape, total=total, norm=norm, values=sample[1:]))
    return found


def loss_in(layer: nn.Module, output: Any, ids: torch.Tensor | None) -> float | None:
    """Return the loss that was computed; or else a language model's, on the text it was given."""
    loss = output if isinstance(layer, _Loss) else getattr(output, "loss", None)
    is_causal = type(layer).__name__.endswith(("ForCausalLM", "LMHeadModel"))
    logits = getattr(output, "logits", None) if is_causal and loss is None else None
    with plainly():
        if logits is not None and ids is not None and logits.shape[:-1] == ids.shape:
            scores, text = logits[0, :_MOST_TOKENS].detach().float(), ids[0, :_MOST_TOKENS]
            if len(text) >= _FEWEST_TOKENS:
                loss = nn.functional.cross_entropy(scores[:-1], text[1:].to(scores.device))
        return float(loss.detach().mean()) if isinstance(loss, torch.Tensor) else None


class _Calls:
    """Follows the outermost module that is running."""

    def __init__(self, watch: Watch) -> None:
        self._watch = watch
        self.told = 0
        self._running: int | None = None
        self._inputs: list[Sketch] | None = None
        self._random_state = torch.empty(0)
        self._ids: torch.Tensor | None = None

    def before(self, layer: nn.Module, given: tuple[Any, ...], keywords: dict[str, Any]) -> None:
        if self._running is not None or is_traced() or not has_tensors(layer):
            return
        self._running, self._inputs = id(layer), None
        if self.told < _MOST_CALLS and self._watch.part(Sources).with_weights():
            self._inputs = sketches((given, keywords))
            self._ids = next(tensors_among((given, keywords.get("input_ids"))), None)
            self._random_state = torch.get_rng_state()

    def after(self, layer: nn.Module, output: object) -> None:
        watch, is_outermost = self._watch, self._running == id(layer)
        may_score = is_outermost or (self._running is None and isinstance(layer, _Loss))
        is_early = self._inputs is not None and not watch.part(Counts).steps
        if may_score and is_early and not is_traced():
            ids, self._ids = self._ids, None
            if (loss := loss_in(layer, output, ids)) is not None:
                watch.send(Scored(kind="scored", loss=loss))
        if not is_outermost:
            return
        self._running = None
        # torch calls this with nothing where the layer has failed.
        if output is None:
            return
        if self._inputs is not None:
            self.told += 1
            watch.send(
                Called(
                    kind="called",
                    inputs=self._inputs,
                    outputs=sketches(output),
                    predicts=not (layer.training and torch.is_grad_enabled())
                    and not watch.part(Counts).steps,
                    samples=not torch.equal(self._random_state, torch.get_rng_state()),
                )
            )
        watch.part(Counts).advance(watch, calls=1)


def into_torch(watch: Watch, _: object) -> None:
    calls, counts = _Calls(watch), watch.part(Counts)
    watch.part(FirstCalls).until_compiled += on_each_call(
        watch, calls.before, calls.after, after_failures=True
    )
    on_each_step(watch, lambda _: counts.advance(watch, steps=1))
    wrap(watch, torch.optim.Optimizer, "__init__", _optimizes)
    wrap(watch, torch.serialization, "load", _screen, torch)


def _optimizes(watch: Watch, call: Call) -> Iterator[None]:
    watch.part(Counts).has_optimizer = True
    yield


def _screen(watch: Watch, call: Call) -> Iterator[None]:
    path = files.path_of(call.argument(0, "f"))
    is_old = tuple(map(int, torch.__version__.split(".")[:2])) < (2, 6)
    is_forced = bool(os.getenv("TORCH_FORCE_NO_WEIGHTS_ONLY_LOAD"))
    is_unsafe = is_old or is_forced or call.kwargs.get("weights_only") is False
    is_new = path and os.path.isfile(path) and watch.is_first(("screened", path, is_unsafe))
    if is_new and not watch.send(Unpickles(kind="unpickles", path=path or "", is_unsafe=is_unsafe)):
        os._exit(1)
    yield
