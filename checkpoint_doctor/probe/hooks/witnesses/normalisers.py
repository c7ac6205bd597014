"""A running normaliser of a loaded model's inputs that starts empty, and goes on learning."""

from __future__ import annotations

import gc
import re
from typing import Any

from torch import nn

from ..events import Stack
from ..first_calls import FirstCall, FirstCalls
from ..watch import Watch
from .interface import testify

_NAME = re.compile(r"Running_?(MeanStd|Stat)", re.IGNORECASE)
# Trained statistics have seen thousands of samples.
_MOST_IF_FRESH = 64


class _Fresh(list[tuple[Any, float, str, Stack]]):
    """Each with its count at the model's first call, and the model's file and lines."""


def into_torch(watch: Watch, _: object) -> None:
    watch.part(FirstCalls).listeners.append(_called)
    watch.endings.append(_ended)


def _count(normaliser: object) -> float | None:
    attributes = {**vars(normaliser), **vars(normaliser).get("_buffers", {})}
    return next(
        (float(attributes[name]) for name in ("count", "n", "_n") if name in attributes), None
    )


def _called(watch: Watch, call: FirstCall) -> None:
    if (
        call.path is None
        or not isinstance(call.layer, nn.Linear)
        or not watch.is_first("normalisers")
    ):
        return
    classes = (*object.__subclasses__(), *nn.Module.__subclasses__())
    kinds = tuple(kind for kind in classes if _NAME.search(kind.__name__))
    for found in gc.get_referrers(*kinds) if kinds else ():
        count = _count(found) if type(found) in kinds else None
        # A normaliser of rewards has no such size.
        size = None if count is None else getattr(getattr(found, "mean", None), "shape", ())[-1:]
        if count is not None and count < _MOST_IF_FRESH and size == (call.layer.in_features,):
            watch.part(_Fresh).append((found, count, call.path, call.loaded_at))


def _ended(watch: Watch) -> None:
    for found, before, path, stack in watch.part(_Fresh):
        if (now := _count(found) or 0) > before:
            fields = {
                "normaliser": type(found).__name__,
                "count_before": round(before),
                "count_after": round(now),
            }
            testify(watch, "learns-at-evaluation", path, stack, unless_it_trains=True, **fields)
