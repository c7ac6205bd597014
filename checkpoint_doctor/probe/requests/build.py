"""Builds the model, keeps it for later requests, and describes it."""

from __future__ import annotations

import platform
import sys
from typing import Any

import torch

from ..arguments.tracing import ArgumentTrace
from ..failures import InConstructor, Refusal
from ..makers.choose import maker_for
from ..origins import recording_origins
from ..placement import placed
from ..session import Session


def answer(session: Session, spec: dict[str, Any], placement: str) -> dict[str, Any]:
    # So that the same command takes the same untrained values.
    torch.manual_seed(0)
    with recording_origins(), placed(placement):
        session.maker = maker_for(session, spec)
        try:
            session.model = session.maker.make(spec["arguments"], ArgumentTrace())
        except (Refusal, ImportError, NameError):
            raise
        except Exception as error:
            raise InConstructor from error
    return {
        **session.maker.describe(session.model),
        "diverted": list(session.overlay.diverted),
        "environment": (sys.executable, _versions()),
    }


def _versions() -> list[str]:
    used = [name for name in ("torch", "transformers", "diffusers") if name in sys.modules]
    # A stand-in for a package that is not installed has no version.
    known = {name: vars(sys.modules[name]).get("__version__") for name in used}
    libraries = [f"{name} {version}" for name, version in known.items() if version]
    return [f"Python {platform.python_version()}", *libraries]
