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
    # The torch.nn.Module of the last `build`, and the `makers.interface.Maker` that made it.
    model: Any = None
    maker: Any = None
    # The `ports.port.Port` that is under way.
    port: Any = None
    # What has been imported and prepared so far.
    sources: dict[str, Any] = field(default_factory=dict)
    makers: dict[tuple[str, str], Any] = field(default_factory=dict)
