"""Puts a hook round a method of tensors, out of sight of subclasses, tracers and torch.compile."""

from __future__ import annotations

import functools
from collections.abc import Callable, Iterator
from typing import Any

import torch

from .watch import Watch
from .wrapping import Call, drop_own_frame, unseen, wrap


class _TensorMethod:
    """Stands in for a method of plain tensors alone.

    `torch.Tensor.view` stays torch's own object, which subclasses and compilers know by identity.
    """

    def __init__(self, original: Any, stand_in: Any) -> None:
        self.original, self._stand_in = original, stand_in
        self._plain, self._tracer = (torch.Tensor, torch.nn.Parameter), torch._C._get_tracing_state
        self.__doc__ = original.__doc__

    def __get__(self, tensor: Any, owner: Any = None) -> Any:
        # torch.jit.trace would save our line and our names with the model.
        is_watched = type(tensor) in self._plain and self._tracer() is None
        return (self._stand_in if is_watched else self.original).__get__(tensor, owner)


def wrap_method(
    watch: Watch,
    name: str,
    after: Callable[[Any, Any], object] | None = None,
    failed: Callable[[Any, Exception, tuple[Any, ...], dict[str, Any]], Any] | None = None,
) -> None:
    """`after` is given the tensor and the result. What `failed` returns replaces the error."""
    original = getattr(torch.Tensor, name, None)
    if original is None:
        return

    @functools.wraps(original)
    @unseen
    def method(tensor: Any, *args: Any, **kwargs: Any) -> Any:
        try:
            result = original(tensor, *args, **kwargs)
        except Exception as error:
            drop_own_frame(error)
            result = failed and watch.safely(failed, tensor, error, args, kwargs)
            if result is None:
                raise
        else:
            if after is not None:
                watch.safely(after, tensor, result)
        return result

    never_compile(method, _TensorMethod.__get__)
    watch.replace(torch.Tensor, name, _TensorMethod(original, method))


def never_compile(*functions: Callable[..., Any]) -> None:
    """torch.compile takes up each function that eager code under it calls, unless told not to."""
    frames: Any = getattr(getattr(torch._C, "_dynamo", None), "eval_frame", None)
    for function in functions:
        if hasattr(frames, "_FrameExecStrategy"):
            skip = frames._FrameAction.SKIP
            frames.set_code_exec_strategy(function.__code__, frames._FrameExecStrategy(skip, skip))
        elif hasattr(frames, "skip_code"):
            frames.skip_code(function.__code__)


def into_dynamos_table(watch: Watch, module: Any) -> None:
    """torch.compile takes a copy of the class's methods as it is imported."""
    table = getattr(module, "all_tensor_attrs", {})
    table.update({n: m.original for n, m in table.items() if isinstance(m, _TensorMethod)})


def into_dynamo(watch: Watch, module: Any) -> None:
    # Strict export goes past the first.
    for name in ("_compile", "compile_frame"):
        wrap(watch, module, name, _step_aside)


def _step_aside(watch: Watch, call: Call) -> Iterator[None]:
    """The compiler looks straight into the class, so the class is torch's own while it works."""
    ours = {n: m for n, m in vars(torch.Tensor).items() if isinstance(m, _TensorMethod)}
    for name in ours:
        delattr(torch.Tensor, name)
    try:
        yield
    finally:
        for name, method in ours.items():
            setattr(torch.Tensor, name, method)
