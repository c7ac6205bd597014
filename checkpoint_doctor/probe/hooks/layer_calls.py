"""Calls listeners before and after each call of any layer, by torch's global hooks."""

from __future__ import annotations

import sys
from collections.abc import Callable
from typing import Any

from torch import nn
from torch.nn.modules import module as module_hooks

from .methods import never_compile
from .watch import Watch


def on_each_call(
    watch: Watch,
    before: Callable[[nn.Module, tuple[Any, ...], dict[str, Any]], object],
    after: Callable[[nn.Module, object], object],
    *,
    after_failures: bool = False,
) -> list[Any]:
    """Return the handles that remove the hooks. After a failure, the output is None."""

    def on_entry(layer: nn.Module, arguments: tuple[Any, ...]) -> None:
        # A global hook is not given the keyword arguments.
        keywords = sys._getframe(1).f_locals.get("kwargs") or {}
        watch.safely(before, layer, arguments, keywords)

    def on_exit(layer: nn.Module, _: object, output: object) -> None:
        watch.safely(after, layer, output)

    never_compile(on_entry, on_exit)
    is_supported = hasattr(module_hooks, "_global_forward_hooks_always_called")
    options = {"always_call": True} if after_failures and is_supported else {}
    return [
        module_hooks.register_module_forward_pre_hook(on_entry),
        module_hooks.register_module_forward_hook(on_exit, **options),
    ]
