"""Has the doctor look at what the program saves, and at what safetensors refuses to save."""

from __future__ import annotations

import time
from collections import Counter
from collections.abc import Iterator
from functools import partial
from typing import Any

import torch

from ..tensors import dense_copy, is_strided, memory_of
from ..unregistered import unregistered_in
from . import contents, files, lines, views
from .error_evidence import attach
from .events import FileSaved, FileUse, Mended, RefusedSave, WatchedCall
from .handlers import would_be_caught
from .models import ByModule
from .outline import tensors_in
from .watch import Watch
from .wrapping import Call, wrap

# After its first few, a line's saves are examined only while that takes this share of the time.
_ALWAYS_EXAMINED = 20
_SHARE_OF_TIME = 0.03


class _Budget:
    def __init__(self) -> None:
        self.saves: Counter[lines.Line] = Counter()
        self.started, self.spent = time.monotonic(), 0.0
        self.exceeded: set[lines.Line] = set()

    def allows(self, line: lines.Line) -> bool:
        self.saves[line] += 1
        allowed = _SHARE_OF_TIME * (time.monotonic() - self.started)
        return self.saves[line] <= _ALWAYS_EXAMINED or self.spent <= allowed


class _Exported(ByModule[bool]):
    """The modules that were asked for their state dict."""


def into_torch(watch: Watch, _: object) -> None:
    watch.part(_Budget)
    wrap(watch, torch.nn.Module, "state_dict", _export)
    wrap(watch, torch.serialization, "save", partial(_save, "obj", "f"), torch)


def into_safetensors(watch: Watch, module: Any) -> None:
    wrap(watch, module, "save_file", partial(_save, "tensors", "filename"))
    wrap(watch, module, "save", partial(_save, "tensors", None))


def _export(watch: Watch, call: Call) -> Iterator[None]:
    # It calls itself for each layer.
    call.as_a_whole = True
    watch.part(_Exported).put(call.args[0], True)
    yield


def _save(what: str, where: str | None, watch: Watch, call: Call) -> Iterator[None]:
    if files.is_torchs_own_call():
        return
    call.as_a_whole = True
    yield
    saved, file = call.argument(0, what), where and call.argument(1, where)
    if call.error is not None and what == "tensors" and isinstance(saved, dict):
        _refused(watch, call, saved, files.path_of(file))
    if call.error is None and file is not None:
        _examine(watch, saved, file)


def _examine(watch: Watch, saved: object, file: Any) -> None:
    stack, budget, started = lines.stack(), watch.part(_Budget), time.monotonic()
    if not budget.allows(line := lines.site(stack)):
        if line not in budget.exceeded:
            budget.exceeded.add(line)
            watch.send(FileUse(kind="unexamined", path=None, stack=stack))
        return
    size, answers = files.in_memory(file)
    left_out = list(_left_out(watch, saved)) if budget.saves[line] == 1 else []
    kinds = {part["kind"] for part in contents.outline(saved).values()}
    is_trained = any(tensor.requires_grad for *_, tensor in tensors_in(saved))
    event = FileSaved(
        kind="save",
        path=files.path_of(file),
        size=size,
        stack=stack,
        unregistered=left_out,
        is_data=not is_trained and kinds.isdisjoint(("weights", "module", "optimizer")),
    )
    watch.send(event, answers)
    budget.spent += time.monotonic() - started


def _left_out(watch: Watch, saved: object) -> Iterator[dict[str, Any]]:
    """Find the model whose state dict this is, and the layers that it does not register."""
    tensors = {name: tensor for _, name, tensor in tensors_in(saved)}
    if not isinstance(saved, dict) or not (tensors or _has_state_dict(saved)):
        return
    memories = set(map(memory_of, tensors.values()))
    exported = (model for model, _ in watch.part(_Exported).items())
    models = [(model, dict(torch.nn.Module.named_parameters(model))) for model in exported]
    same = [
        m
        for m, parameters in models
        if not memories.isdisjoint(map(memory_of, parameters.values()))
    ]
    # A model on a GPU is often saved as a copy.
    alike = [
        m
        for m, parameters in models
        if parameters.keys() <= tensors.keys() and bool(parameters) == bool(tensors)
    ]
    for model in same or alike[-1:]:
        yield from unregistered_in(model)


def _has_state_dict(saved: dict[Any, Any]) -> bool:
    return any(
        isinstance(item, dict) and hasattr(item, "_metadata") for item in (saved, *saved.values())
    )


def _refused(watch: Watch, call: Call, saved: dict[str, Any], path: str | None) -> None:
    error, text = call.error, str(call.error)
    assert error is not None
    if "share memory" not in text and "non contiguous" not in text:
        return
    tensors = {n: t for n, t in saved.items() if isinstance(t, torch.Tensor) and is_strided(t)}
    sharers: dict[int, list[str]] = {}
    for name, tensor in tensors.items():
        sharers.setdefault(memory_of(tensor), []).append(name)
    shared = [names for names in sharers.values() if len(names) > 1 and names[0] in text]
    strided = [name for name, tensor in tensors.items() if not tensor.is_contiguous()]
    token = watch.token()
    attempt = WatchedCall(token=token, text=text, path=path, stack=lines.stack())
    about = views.about(watch, views.layout_of(tensors[strided[0]]) if strided else None, attempt)
    may_mend = watch.send(RefusedSave(kind="refusal", shared=shared, strided=strided, **about))
    copied = {*strided, *(name for names in shared for name in names)}
    if watch.fix and may_mend and not would_be_caught(watch, error):
        copies = {n: dense_copy(t) if n in copied else t for n, t in saved.items()}
        if call.again_with(0, "tensors", copies):
            watch.send(Mended(kind="mended", token=token))
            return
    attach(error, token=token)
