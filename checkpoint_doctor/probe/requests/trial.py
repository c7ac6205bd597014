"""Tries to load the outline of a state dict into the built model."""

from __future__ import annotations

from typing import Any

from .. import pretrained
from ..session import Session
from ..trial import try_load


def answer(session: Session, offer: dict[str, Any]) -> dict[str, Any] | str:
    if session.spec["kind"] == "pretrained":
        return pretrained.try_load(session.model, offer)
    return try_load(session.model, offer, expendable=True)
