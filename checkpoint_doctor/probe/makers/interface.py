"""What every maker of models offers."""

from __future__ import annotations

from typing import Any, Protocol

from torch import nn

from ..arguments.tracing import ArgumentTrace


class Maker(Protocol):
    def make(self, arguments: dict[str, Any], trace: ArgumentTrace) -> nn.Module: ...

    def signature(self, arguments: dict[str, Any]) -> dict[str, Any]:
        """Return the `rows` of `arguments.listing`, and whatever else helps a search."""

    def describe(self, model: nn.Module) -> dict[str, Any]: ...

    def try_load(self, model: nn.Module, offer: dict[str, Any]) -> dict[str, Any] | str:
        """Return the objections of the loader that people use, or why it could not be asked."""
