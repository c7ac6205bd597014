"""Hears of the calls of some classes of layer, for as long as that is needed and no longer."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from typing import Any

from torch import nn

from .methods import never_compile
from .watch import Watch
from .wrapping import Call, drop_own_frame, unseen, wrap


class Tripwires:
    def __init__(self) -> None:
        self._kinds: set[type] = set()
        self._is_over = False

    def lay(self, watch: Watch, kinds: tuple[type, ...], hear: Callable[..., None]) -> None:
        """A forward hook would be pickled with the model, and compiled by torch.jit.script."""

        @unseen
        def call(layer: nn.Module, *args: Any, **kwargs: Any) -> Any:
            watch.safely(hear, watch, layer)
            try:
                return nn.Module.__call__(layer, *args, **kwargs)
            except Exception as error:
                drop_own_frame(error)
                raise

        never_compile(call)
        for kind in () if self._is_over else kinds:
            if kind in self._kinds or "__call__" not in vars(kind):
                kind.__call__ = call  # type: ignore[method-assign]
                self._kinds.add(kind)

    def lift(self, kinds: tuple[type, ...]) -> None:
        for kind in self._kinds.intersection(kinds):
            del kind.__call__
        self._kinds.difference_update(kinds)

    def lift_for_good(self) -> None:
        self._is_over = True
        self.lift(tuple(self._kinds))


def into_torch(watch: Watch, _: object) -> None:
    watch.undo.append(watch.part(Tripwires).lift_for_good)


def into_dynamo(watch: Watch, module: Any) -> None:
    wrap(watch, module, "_compile", _compiles)


def _compiles(watch: Watch, call: Call) -> Iterator[None]:
    """The compiler must find torch's own classes."""
    call.as_a_whole = False
    watch.part(Tripwires).lift_for_good()
    yield
