"""Loads real values into a fresh build, and gives it to the function that `--metric` names."""

from __future__ import annotations

from typing import Any

from ..failures import Refusal, brief
from ..running.inputs import users_function
from ..running.loading import loaded, mapped
from ..session import Session


def answer(
    session: Session,
    spec: dict[str, Any],
    values: dict[str, Any],
    label: str,
    source: dict[str, Any],
) -> float:
    model = loaded(session, spec, mapped(values))
    value = users_function(f"--metric {label}", source, 0, model)
    if hasattr(value, "__float__") and all(size == 1 for size in getattr(value, "shape", ())):
        return float(value.item() if hasattr(value, "item") else value)
    raise Refusal(f"--metric {label} returned {brief(repr(value), 80)}. Return one number.")
