"""Does what torch has offered only since 2.0, in a way that also works on 1.13."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager
from typing import Any
from unittest import mock

import torch
from torch import nn
from torch.nn.modules import module as hooks
from torch.overrides import TorchFunctionMode

_FACTORIES = frozenset(
    getattr(torch, name)
    for names in (
        ("empty", "empty_strided", "zeros", "ones", "full", "eye", "arange", "linspace"),
        ("logspace", "rand", "randn", "randint", "randperm", "tensor", "as_tensor"),
        ("scalar_tensor", "tril_indices", "triu_indices", "hann_window", "hamming_window"),
    )
    for name in names
)


def on_meta() -> AbstractContextManager[Any]:
    """Make new tensors on the meta device, unless another is asked for."""
    return torch.device("meta") if hasattr(torch.device, "__enter__") else _OnMeta()


class _OnMeta(TorchFunctionMode):
    def __torch_function__(
        self, func: Any, types: Any, args: tuple[Any, ...] = (), kwargs: Any = None
    ) -> Any:
        kwargs = kwargs or {}
        if func in _FACTORIES and kwargs.get("device") is None:
            kwargs = {**kwargs, "device": "meta"}
        return func(*args, **kwargs)


@contextmanager
def on_registration(kind: str, hook: Callable[[nn.Module, str, Any], Any]) -> Iterator[None]:
    """Call `hook` for each new "parameter" or "buffer". What it returns takes that one's place."""
    if add_hook := getattr(hooks, f"register_module_{kind}_registration_hook", None):
        with add_hook(hook):
            yield
        return
    register = getattr(nn.Module, f"register_{kind}")

    def hooked(module: nn.Module, name: str, *rest: Any, **more: Any) -> None:
        register(module, name, *rest, **more)
        table = getattr(module, f"_{kind}s")
        if table[name] is not None and (other := hook(module, name, table[name])) is not None:
            table[name] = other

    with mock.patch.object(nn.Module, f"register_{kind}", hooked):
        yield
