"""Takes a port one stage further: `start`, `search`, `conclude` or `prove`."""

from __future__ import annotations

from typing import Any

from ..ports.port import Port
from ..session import Session


def answer(session: Session, stage: str, **fields: Any) -> Any:
    if stage == "start":
        session.port = Port(session, **fields)
        return session.port.described_inputs()
    stages = {"search": Port.search, "conclude": Port.conclude, "prove": Port.prove}
    method: Any = stages[stage]
    return method(session.port, **fields)
