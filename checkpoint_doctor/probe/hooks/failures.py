"""Recognises an error that nothing caught, and sends the doctor what is known about it."""

from __future__ import annotations

import itertools
import linecache
import re
import traceback
from collections.abc import Iterator

import torch

from . import devices, lines, views
from .error_evidence import attach, evidence_of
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
    token, stack = watch.token(), lines.stack_of(error)
    if views.IMPOSSIBLE in text or views.OVERLAPPING in text:
        is_write = views.OVERLAPPING in text
        tensor = next(filter(views.is_expanded, _tensors_at(error)), None) if is_write else None
        facts = views.facts_about(watch, evidence.get("layout") or views.layout_of(tensor))
        watch.tell("write" if is_write else "view", token=token, text=text, stack=stack, **facts)
    elif devices.is_about_an_absent_device(error):
        watch.tell("device", token=token, text=text, stack=stack)
    elif found := watch.part(Sources).misuse(error):
        watch.tell("misuse", token=token, text=text, stack=stack, **found)
    else:
        return None
    attach(error, token=token)
    return token


def _tensors_at(error: BaseException) -> Iterator[torch.Tensor]:
    """Yield the tensors that the failing lines name, the innermost line's first."""
    for frame, number in reversed(list(traceback.walk_tb(error.__traceback__))):
        words = re.findall(r"[^\W\d]\w*", linecache.getline(frame.f_code.co_filename, number))
        names = {**frame.f_globals, **frame.f_locals}
        for word in filter(names.__contains__, words):
            yield from itertools.islice(_tensors_in(names[word], words, 3), _MOST_ITEMS)


def _tensors_in(value: object, words: list[str], depth: int) -> Iterator[torch.Tensor]:
    """Look into containers, and into attributes that the line names. No property is called."""
    if issubclass(type(value), torch.Tensor):
        yield value  # type: ignore[misc]
        return
    items: list[object] = []
    if type(value) in (list, tuple):
        items = list(value[:_MOST_ITEMS])  # type: ignore[index]
    elif isinstance(value, dict):
        items = list(itertools.islice(dict.values(value), _MOST_ITEMS))
    elif hasattr(value, "__dict__") and not isinstance(value, type(re)):
        own = vars(value)
        tables = (own, *(own.get(name, {}) for name in ("_parameters", "_buffers", "_modules")))
        items = [table[word] for word in words for table in tables if word in table]
    for item in items if depth else ():
        yield from _tensors_in(item, words, depth - 1)
