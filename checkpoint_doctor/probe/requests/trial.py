"""Tries to load the outline of a state dict into the built model."""

from __future__ import annotations

from typing import Any

from ..session import Session
from ..trial import absent_dtype


def answer(session: Session, offer: dict[str, Any]) -> object:
    trial = session.maker.try_load(session.model, offer)
    if isinstance(trial, dict) and trial["error"] is None:
        return {**trial, "error": absent_dtype(offer)}
    return trial
