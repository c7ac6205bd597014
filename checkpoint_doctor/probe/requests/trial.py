"""Tries to load the outline of a state dict into the built model."""

from __future__ import annotations

from typing import Any

from ..session import Session


def answer(session: Session, offer: dict[str, Any]) -> object:
    return session.maker.try_load(session.model, offer)
