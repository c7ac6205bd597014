"""Remembers which line made a tensor non-contiguous, and notices when `.view()` then fails.

Indexing, `.T` and functions such as `torch.permute` cannot be replaced without changing what torch
does with them. A tensor that they made has no known origin.
"""

from __future__ import annotations

import sys
from collections import OrderedDict
from functools import partial
from typing import Any

import torch

from ..tensors import is_strided, memory_of
from . import lines
from .error_evidence import attach
from .events import CopyWritten, FailedOperation, OnTensor, StrideCall, WatchedCall, WorkerCall
from .handlers import would_be_caught
from .methods import wrap_method
from .view_copies import linked_view
from .watch import Watch

IMPOSSIBLE = "view size is not compatible with input tensor's size and stride"
OVERLAPPING = "more than one element of the written-to tensor"
_MAKERS = (
    *("permute", "transpose", "t", "swapaxes", "swapdims", "movedim", "moveaxis", "transpose_"),
    *("t_", "expand", "expand_as", "broadcast_to", "narrow", "select", "unfold", "as_strided"),
)
_MOST_REMEMBERED = 2048
_MOST_SENT_FOR_A_LINE = 4

# A shape, a stride and a storage.
Layout = tuple[tuple[int, ...], tuple[int, ...], int]


class Origins:
    def __init__(self) -> None:
        self.callers = lines.Callers()
        # By storage and stride: the line and the method. The latest is last.
        self.made: OrderedDict[tuple[int, tuple[int, ...]], tuple[lines.Line, str]] = OrderedDict()
        # The line that gave a module an expanded tensor, by storage.
        self.registered: dict[int, lines.Line] = {}
        self.sent: dict[lines.Line, set[tuple[int, ...]]] = {}
        self.copied: dict[lines.Line, bool] = {}


def into_torch(watch: Watch, _: object) -> None:
    origins = watch.part(Origins)
    for name in _MAKERS:
        wrap_method(watch, name, after=partial(_record, watch, origins, name))
    for name in ("view", "view_as"):
        wrap_method(watch, name, failed=partial(_view_failed, watch, name))

    def on_registration(module: object, name: str, tensor: Any) -> None:
        if not torch.compiler.is_compiling():
            watch.safely(_registered, origins, tensor)

    hooks = torch.nn.modules.module
    if hasattr(getattr(torch, "compiler", None), "is_compiling"):
        watch.undo.append(hooks.register_module_buffer_registration_hook(on_registration).remove)
        watch.undo.append(hooks.register_module_parameter_registration_hook(on_registration).remove)


def is_expanded(tensor: object) -> bool:
    if not isinstance(tensor, torch.Tensor) or not is_strided(tensor) or tensor.is_contiguous():
        return False
    return any(step == 0 and size > 1 for size, step in zip(tensor.shape, tensor.stride()))


def is_observed() -> bool:
    """Under a tracer or a mode, each question to a tensor would be recorded too."""
    native: Any = torch._C
    return bool(native._get_tracing_state() or native._len_torch_function_stack())


def _record(watch: Watch, origins: Origins, method: str, source: Any, result: Any) -> None:
    if is_observed() or result.layout is not torch.strided or result.is_contiguous():
        return
    if result.is_nested:
        return
    line, stride = origins.callers.nearest(), result.stride()
    key = memory_of(result), stride
    # `x.permute(1, 0).narrow(0, 0, 2)` is the fault of the first call.
    if result is source or stride != source.stride() or source.is_contiguous() or 0 in stride:
        origins.made.pop(key, None)
        origins.made[key] = line, method
        if len(origins.made) > _MOST_REMEMBERED:
            origins.made.popitem(last=False)
        if sys.modules["torch.utils.data._utils.worker"]._worker_info is not None:
            _send_from_worker(watch, origins, line, method, stride)


def _send_from_worker(
    watch: Watch, origins: Origins, line: lines.Line, method: str, stride: tuple[int, ...]
) -> None:
    """A batch keeps its strides on the way to the main process, and loses all else."""
    sent = origins.sent.setdefault(line, set())
    if stride not in sent and len(sent) < _MOST_SENT_FOR_A_LINE:
        sent.add(stride)
        watch.send(WorkerCall(kind="worker-call", call=_call(line, method, stride, False)))


def _call(line: lines.Line, method: str, stride: tuple[int, ...], shares: bool) -> StrideCall:
    return StrideCall(line=lines.absolute(line), method=method, stride=stride, shares_memory=shares)


def _registered(origins: Origins, tensor: object) -> None:
    if not is_observed() and isinstance(tensor, torch.Tensor) and is_expanded(tensor):
        origins.registered[memory_of(tensor)] = origins.callers.nearest()
        if len(origins.registered) > _MOST_REMEMBERED:
            del origins.registered[next(iter(origins.registered))]


def layout_of(tensor: torch.Tensor | None) -> Layout | None:
    if tensor is None or not is_strided(tensor):
        return None
    return tuple(map(int, tensor.shape)), tensor.stride(), memory_of(tensor)


def calls_before(watch: Watch, memory: int | None) -> list[StrideCall]:
    """Return the calls that made a tensor non-contiguous, the latest first."""
    made = reversed(list(watch.part(Origins).made.items()))
    calls = dict.fromkeys((*what, stride, at == memory) for (at, stride), what in made)
    return [_call(*call) for call in calls]


def about(watch: Watch, layout: Layout | None, attempt: WatchedCall) -> OnTensor:
    """Add what the doctor needs to find the line that gave a tensor its layout."""
    if layout is None:
        return OnTensor(tensor=None, calls=[], **attempt)
    return OnTensor(tensor=layout[:2], calls=calls_before(watch, layout[2]), **attempt)


def _view_failed(
    watch: Watch, name: str, tensor: Any, error: Exception, args: Any, kwargs: Any
) -> Any:
    if IMPOSSIBLE not in str(error):
        return None
    origins = watch.part(Origins)
    line = origins.callers.nearest()
    if watch.fix and not would_be_caught(watch, error):
        if line not in origins.copied:
            offer = WatchedCall(token=watch.token(), text=None, path=None, stack=lines.stack())
            on_tensor = about(watch, layout_of(tensor), offer)
            origins.copied[line] = watch.send(FailedOperation(kind="view", **on_tensor))

        def on_write() -> None:
            if watch.active and watch.is_first(("written", line)):
                watch.send(CopyWritten(kind="written", line=lines.absolute(line)))

        if origins.copied[line]:
            return linked_view(tensor, lambda copy: getattr(copy, name)(*args, **kwargs), on_write)
    # No more than this, since a program may catch the error at every step.
    attach(error, layout=layout_of(tensor))
    return None
