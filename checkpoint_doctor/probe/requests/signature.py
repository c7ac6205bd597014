"""Says which arguments the model takes."""

from __future__ import annotations

from typing import Any

from ..experiment import experimenting
from ..makers.choose import maker_for
from ..session import Session


def answer(session: Session, spec: dict[str, Any]) -> dict[str, Any]:
    maker = maker_for(session, spec)
    with experimenting("meta"):
        return maker.signature(spec["arguments"])
