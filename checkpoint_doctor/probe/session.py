"""What the worker keeps from one request to the next."""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import Any

from .guard.overlay import Overlay


@dataclass
class Session:
    # A folder that requests may write to. The doctor removes it.
    scratch: str
    # Knows which changes to files were diverted.
    overlay: Overlay
    # What `--model` names: `kind`, `target`, `attribute`, `arguments` and `trust_remote_code`.
    spec: dict[str, Any] = field(default_factory=dict)
    # The torch.nn.Module of the last `build`.
    model: Any = None
