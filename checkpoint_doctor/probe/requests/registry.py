"""Every kind of request.

A kind is a module of this folder with `answer(session, **fields)`, which takes and returns plain
data. It is imported when it is first asked for.
"""

from __future__ import annotations

from collections.abc import Callable
from importlib import import_module

KINDS = (
    "adaptable",
    "build",
    "export",
    "forward",
    "metric",
    "port",
    "outline",
    "restored",
    "signature",
    "trial",
)


def handler_for(kind: str) -> Callable[..., object]:
    assert kind in KINDS, f"{kind} is not a kind of request"
    handler: Callable[..., object] = import_module(f".{kind}", __package__).answer
    return handler
