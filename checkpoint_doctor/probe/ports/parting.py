"""Finds the first layer at which two models with the same weights compute differently."""

from __future__ import annotations

from typing import Any

from torch import nn

from ..running.layers import described
from .trace import LayerEvent, Trace, share_rows


def parting(
    old_model: nn.Module, old: Trace, new_model: nn.Module, new: Trace, tolerance: float
) -> dict[str, Any]:
    """Return for each side the last layer that agrees, and the first that does not."""
    in_old, in_new = (_Known(trace, tolerance) for trace in (old, new))
    products = (at for at, event in enumerate(new.events) if event.use and not in_old.has(event))
    end = next(products, len(new.events))
    agreed = max((at for at in range(end) if in_old.has(new.events[at])), default=-1)
    # What comes after it in the new model was computed from wrong values, or from none.
    anchors = [e for e in new.events[: agreed + 1] if e.mark.is_varied][-2:]
    agreed_in_old = max(
        (
            at
            for at, event in enumerate(old.events)
            if any(event.mark.matches(anchor.mark, tolerance) for anchor in anchors)
        ),
        default=-1,
    )
    return {
        "old": _side(old_model, old, agreed_in_old, in_new),
        "new": _side(new_model, new, agreed, in_old),
    }


class _Known:
    def __init__(self, trace: Trace, tolerance: float) -> None:
        self._tolerance = tolerance
        self._rows = [use.rows for use in trace.uses if use.rows is not None]
        marks = [(use, mark) for use in trace.uses for mark in (use.mark, use.result) if mark]
        self._of_products = [mark for use, mark in marks if use.role is None]
        self._marks = [*(event.mark for event in trace.events), *(mark for _, mark in marks)]

    def has(self, event: LayerEvent) -> bool:
        """A product must meet a product, or a model with fewer layers would seem to agree."""
        marks = [event.mark, *([event.use.result] if event.use and event.use.result else [])]
        known = self._of_products if event.use else self._marks
        if any(mark.matches(other, self._tolerance) for mark in marks for other in known):
            return True
        rows = event.use.rows if event.use else None
        return any(share_rows(rows, other, self._tolerance) for other in self._rows)


def _side(model: nn.Module, trace: Trace, agreed: int, other: _Known) -> dict[str, Any]:
    """A product's own result says nothing, since one model may fuse what the other splits."""
    events = trace.events
    differing = (
        at
        for at in range(agreed + 1, len(events))
        if not events[at].is_a_products_result and not other.has(events[at])
    )
    at = next(differing, len(events))
    first, last = (events[n] if 0 <= n < len(events) else None for n in (at, at - 1))
    return {
        "last": last and described(model, last.layer, last.line),
        "first": first and described(model, first.layer, first.line),
        # Then the code that differs lies on the way to that layer, and not in it.
        "at_input": first is not None and first.use is not None,
        "outputs": [tuple(tensor.shape) for tensor in trace.outputs.values()],
    }
