"""Recognises an error that nothing caught, and sends the doctor what is known about it."""

from __future__ import annotations

import traceback
from collections.abc import Iterator

import torch

from . import devices, lines, views
from .error_evidence import attach, evidence_of
from .events import AbsentDevice, FailedOperation, WatchedCall
from .operands import expressions_at, value_of
from .sources import Sources
from .watch import Watch

_MOST_ITEMS = 2000


def report(watch: Watch, error: BaseException) -> str | None:
    """Return the token of the event that explains the error, if any does."""
    evidence, text = evidence_of(error), str(error)
    if "token" in evidence:
        return str(evidence["token"])
    # An error from another process carries its whole traceback as text, and was reported there.
    if "Traceback (most recent call last)" in text:
        return None
    attempt = WatchedCall(token=watch.token(), text=text, path=None, stack=lines.stack_of(error))
    if views.IMPOSSIBLE in text:
        on_tensor = views.about(watch, evidence.get("layout"), attempt)
        watch.send(FailedOperation(kind="view", **on_tensor))
    elif views.OVERLAPPING in text:
        layout = views.layout_of(next(filter(views.is_expanded, _tensors_at(error)), None))
        watch.send(FailedOperation(kind="write", **views.about(watch, layout, attempt)))
    elif devices.is_about_an_absent_device(error):
        watch.send(AbsentDevice(kind="device", **attempt))
    elif found := watch.part(Sources).misuse(error, attempt):
        watch.send(found)
    else:
        return None
    attach(error, token=attempt["token"])
    return attempt["token"]


def _tensors_at(error: BaseException) -> Iterator[torch.Tensor]:
    """Yield the tensors that the failing lines name, the innermost line's first."""
    for frame, number in reversed(list(traceback.walk_tb(error.__traceback__))):
        for value in (value_of(node, frame) for node in expressions_at(frame, number)):
            # An optimizer writes to a whole list at once.
            items = value[:_MOST_ITEMS] if type(value) in (list, tuple) else [value]
            yield from (item for item in items if issubclass(type(item), torch.Tensor))
