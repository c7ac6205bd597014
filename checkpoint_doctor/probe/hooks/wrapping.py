"""Puts a hook round a function or a tensor's method, so that the program cannot tell."""

from __future__ import annotations

import functools
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any, TypeVar

from .watch import Watch

_Function = TypeVar("_Function", bound=Callable[..., Any])


@dataclass
class Call:
    function: Callable[..., Any]
    args: tuple[Any, ...]
    kwargs: dict[str, Any]
    result: Any = None
    # A hook that sets this to None has mended the call, and `result` is returned.
    error: Exception | None = None
    # Whether the hooks of whatever it calls stay quiet.
    as_a_whole: bool = True

    def argument(self, position: int, name: str, default: Any = None) -> Any:
        return self.args[position] if position < len(self.args) else self.kwargs.get(name, default)

    def again_with(self, position: int, name: str, value: object) -> bool:
        """Make the call once more, with one argument changed. Tell whether it worked."""
        args, kwargs = list(self.args), dict(self.kwargs)
        if position < len(args):
            args[position] = value
        else:
            kwargs[name] = value
        try:
            self.result, self.error = self.function(*args, **kwargs), None
        except Exception:
            return False
        return True


# It runs up to its one `yield` before the call, and the rest afterwards.
Hook = Callable[[Watch, Call], Iterator[None]]


def unseen(function: _Function) -> _Function:
    """`warnings` passes over frames of such a file, so a warning still names the program's line."""
    function.__code__ = function.__code__.replace(co_filename="<ckpt-doctor importlib._bootstrap>")
    return function


def drop_own_frame(error: BaseException) -> None:
    """Keep the frame that caught an error out of its traceback, for a bare `raise`."""
    error.__traceback__ = error.__traceback__ and error.__traceback__.tb_next


def wrap(watch: Watch, owner: Any, name: str, hook: Hook, *aliases: Any) -> None:
    """`aliases` are other modules that export the same function."""
    original = vars(owner).get(name)
    if original is None:
        return
    if isinstance(original, classmethod):
        watch.replace(owner, name, classmethod(_watched(watch, original.__func__, hook)))
        return
    wrapper = _watched(watch, original, hook)
    for home in (owner, *aliases):
        if vars(home).get(name) is original:
            watch.replace(home, name, wrapper)


def _watched(watch: Watch, function: Callable[..., Any], hook: Hook) -> Callable[..., Any]:
    def advance(steps: Iterator[None]) -> None:
        watch.thread.inside = True
        try:
            watch.safely(next, steps, None)
        finally:
            watch.thread.inside = False

    @functools.wraps(function)
    @unseen
    def watched(*args: Any, **kwargs: Any) -> Any:
        call, steps = Call(function, args, kwargs), None
        was_inside = getattr(watch.thread, "inside", False)
        if watch.active and not was_inside:
            advance(steps := hook(watch, call))
            watch.thread.inside = call.as_a_whole
        try:
            call.result = function(*call.args, **call.kwargs)
        except BaseException as error:
            drop_own_frame(error)
            if steps is None or not isinstance(error, Exception):
                raise
            call.error = error
            advance(steps)
            if call.error is not None:
                # Otherwise the error and this frame would keep each other alive.
                call.error = None
                raise
        else:
            if steps is not None:
                advance(steps)
        finally:
            watch.thread.inside = was_inside
        return call.result

    return watched


class _TensorMethod:
    """Stands in for a method of plain tensors alone.

    `torch.Tensor.view` stays torch's own object, which subclasses and compilers know by identity.
    """

    def __init__(self, original: Any, plain: tuple[type, ...], stand_in: Any) -> None:
        self.original, self._plain, self._stand_in = original, plain, stand_in
        self.__doc__ = original.__doc__

    def __get__(self, tensor: Any, owner: Any = None) -> Any:
        bound = type(tensor) in self._plain
        return (self._stand_in if bound else self.original).__get__(tensor, owner)


def wrap_method(
    watch: Watch,
    name: str,
    after: Callable[[Any, Any], object] | None = None,
    failed: Callable[[Any, Exception, tuple[Any, ...], dict[str, Any]], Any] | None = None,
) -> None:
    """`after` is given the tensor and the result. What `failed` returns replaces the error."""
    import torch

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

    _never_compile(method, _TensorMethod.__get__)
    plain = (torch.Tensor, torch.nn.Parameter)
    watch.replace(torch.Tensor, name, _TensorMethod(original, plain, method))


def _never_compile(*functions: Callable[..., Any]) -> None:
    """torch.compile takes up each function that eager code under it calls, unless told not to."""
    import torch

    frames: Any = getattr(getattr(torch._C, "_dynamo", None), "eval_frame", None)
    for function in functions:
        if hasattr(frames, "_FrameExecStrategy"):
            skip = frames._FrameAction.SKIP
            frames.set_code_exec_strategy(function.__code__, frames._FrameExecStrategy(skip, skip))
        elif hasattr(frames, "skip_code"):
            frames.skip_code(function.__code__)


def show_originals(watch: Watch, module: Any) -> None:
    """torch.compile takes a copy of the class's methods as it is imported."""
    table = getattr(module, "all_tensor_attrs", {})
    table.update({n: m.original for n, m in table.items() if isinstance(m, _TensorMethod)})
