"""Puts a hook round a function, so that the program cannot tell."""

from __future__ import annotations

import functools
import sys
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
    # A hook sets this before its `yield`, to turn off all other hooks during the call.
    as_a_whole: bool = False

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
    _pass_for_builtin(watch, original, wrapper)
    for home in (owner, *aliases):
        if vars(home).get(name) is original:
            watch.replace(home, name, wrapper)
    # A notebook imports a function in one cell, perhaps while watched, and uses it in another.
    imported = vars(sys.modules["__main__"]).get(name)
    is_stale = getattr(imported, "__code__", None) is wrapper.__code__
    if (vars(imported)["__wrapped__"] if is_stale else imported) is original:
        watch.replace(sys.modules["__main__"], name, wrapper)


def wrap_class(watch: Watch, owner: Any, name: str, hook: Hook) -> None:
    """Watch the making of a native class's objects. It still serves in `isinstance`."""
    original = getattr(owner, name)

    class StandIn(type):
        __call__ = staticmethod(_watched(watch, original, hook))

        def __instancecheck__(cls, value: object) -> bool:
            return isinstance(value, original)

    watch.replace(owner, name, StandIn(name, (), {"__module__": owner.__name__}))


def _pass_for_builtin(watch: Watch, original: object, wrapper: object) -> None:
    """TorchScript knows functions such as `torch.save` by their identity."""
    builtins = sys.modules.get("torch.jit._builtins")
    table = builtins._get_builtin_table() if builtins else {}
    if id(original) in table:
        table[id(wrapper)] = table[id(original)]
        watch.undo.append(lambda: table.pop(id(wrapper), None))


def _watched(owner: Watch, function: Callable[..., Any], own_hook: Hook) -> Callable[..., Any]:
    # torch.compile may trace the wrapper, and can look at a closure that holds only functions.
    is_being_compiled = getattr(sys.modules.get("torch.compiler"), "is_dynamo_compiling", bool)

    def parts() -> tuple[Watch, Hook]:
        return owner, own_hook

    def advance(watch: Watch, steps: Iterator[None]) -> None:
        watch.thread.inside = True
        try:
            watch.safely(next, steps, None)
        finally:
            watch.thread.inside = False

    @functools.wraps(function)
    @unseen
    def watched(*args: Any, **kwargs: Any) -> Any:
        if is_being_compiled():
            return function(*args, **kwargs)
        watch, hook = parts()
        call, steps = Call(function, args, kwargs), None
        was_inside = getattr(watch.thread, "inside", False)
        if watch.active and not was_inside:
            advance(watch, steps := hook(watch, call))
            watch.thread.inside = call.as_a_whole
        try:
            call.result = function(*call.args, **call.kwargs)
        except BaseException as error:
            drop_own_frame(error)
            if steps is None or not isinstance(error, Exception):
                raise
            call.error = error
            advance(watch, steps)
            if call.error is not None:
                # Otherwise the error and this frame would keep each other alive.
                call.error = None
                raise
        else:
            if steps is not None:
                advance(watch, steps)
        finally:
            watch.thread.inside = was_inside
        return call.result

    return watched
