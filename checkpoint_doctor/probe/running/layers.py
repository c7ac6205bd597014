"""Follows a forward pass from layer to layer."""

from __future__ import annotations

import sys
from collections.abc import Callable, Iterable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from types import FrameType
from typing import Any

from torch import nn

from ..failures import brief
from ..origins import TORCH_AND_PROBE, origin_of
from ..places import shown
from ..tensors import has_children, parameters_in

# Given a layer's name, the layer, and what goes in or comes out.
Listener = Callable[[str, nn.Module, Any], None]
_NOT_THE_MODELS = (*TORCH_AND_PROBE, "<")


@contextmanager
def following(
    model: nn.Module,
    enters: Listener | None = None,
    leaves: Listener | None = None,
    *,
    keywords: bool = False,
) -> Iterator[list[str]]:
    """Yield the names of the layers that are running. After an error, those that were."""
    running: list[str] = []
    # torch 1.13 shows a hook no keywords.
    options = (
        {"with_kwargs": True}
        if keywords and hasattr(model, "_forward_pre_hooks_with_kwargs")
        else {}
    )

    def listen(name: str, layer: nn.Module, stack: ExitStack) -> None:
        def before(_: nn.Module, given: Any, named: Any = None) -> None:
            if enters:
                enters(name, layer, {**dict(enumerate(given)), **named} if named else given)
            running.append(name)

        def after(_: nn.Module, _given: Any, result: Any) -> None:
            # A layer whose error its parent caught has not been taken off.
            while running and running.pop() != name:
                pass
            if leaves:
                leaves(name, layer, result)

        stack.callback(layer.register_forward_pre_hook(before, **options).remove)
        stack.callback(layer.register_forward_hook(after).remove)

    with ExitStack() as stack:
        for name, layer in model.named_modules():
            # Scripted modules take no hooks.
            with suppress(RuntimeError):
                listen(name, layer, stack)
        yield running


def present_line() -> str:
    """Return `file.py:12` for the innermost line of the model's code that is running."""
    frames = []
    frame: FrameType | None = sys._getframe()
    # The forward pass starts in `inputs.call`.
    while frame is not None and frame.f_code.co_name != "call":
        frames.append((frame.f_code.co_filename, frame.f_lineno))
        frame = frame.f_back
    return first_own_line(frames)


def first_own_line(frames: Iterable[tuple[str, Any]]) -> str:
    for path, line in frames:
        if not path.startswith(_NOT_THE_MODELS):
            return f"{shown(path)}:{line}"
    return ""


def described(model: nn.Module, name: str, line: str) -> dict[str, Any]:
    return layer_facts(dict(model.named_modules()).get(name, model), name, line)


def layer_facts(layer: nn.Module, name: str, line: str) -> dict[str, Any]:
    """Where no line of the model's code calls a layer, the line that made it will do."""
    tensors = [*parameters_in(layer, False).items(), *nn.Module.named_buffers(layer, recurse=False)]
    lines = (origin_of(layer, leaf, tensor)[0] for leaf, tensor in tensors)
    return {
        "name": name,
        "kind": type(layer).__name__ if has_children(layer) else brief(repr(layer), 80),
        "line": line or next(filter(None, lines), ""),
        "tensors": [f"{name}.{leaf}" if name else leaf for leaf, _ in tensors],
    }
