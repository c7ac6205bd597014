"""Builds the model, keeps it for later requests, and describes it."""

from __future__ import annotations

from typing import Any

from .. import pretrained
from ..building import build_model
from ..describe import describe
from ..session import Session


def answer(session: Session, spec: dict[str, Any], placement: str) -> dict[str, Any]:
    session.spec, session.model = spec, build_model(spec, placement)
    description = describe(session.model)
    if spec["kind"] == "pretrained":
        description = pretrained.adjust(description, session.model)
    return {**description, "diverted": list(session.overlay.diverted)}
