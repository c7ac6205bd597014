"""Tells whether queries, keys and values are right, each by itself.

Otherwise all three must be right at once before anything shows it, and the arrangements to try
multiply.
"""

from __future__ import annotations

from typing import Any

import torch

from .operations import name_of

# Which of the three, and numbers that neither scaling nor repeating heads changes.
Clue = tuple[int, tuple[float, ...]]
_TOLERANCE = 1e-4


class AttentionClues:
    def __init__(self) -> None:
        self.found: list[Clue] = []
        self._has_scores = False

    def note(self, operation: Any, given: Any) -> None:
        """Take an operation that involves no weight."""
        name = name_of(operation)
        if "scaled_dot_product" in name:
            self._add(dict(enumerate(given[:3])))
        elif name in ("bmm", "baddbmm"):
            self._add({2: given[-1]} if self._has_scores else dict(enumerate(given[-2:])))
            self._has_scores = not self._has_scores

    def _add(self, tensors: dict[int, torch.Tensor]) -> None:
        for role, tensor in tensors.items():
            if tensor.is_floating_point() and tensor.numel():
                facts = torch.stack([tensor.max(), tensor.min(), tensor.mean()])
                self.found.append((role, tuple((facts / tensor.abs().mean()).tolist())))

    def count_among(self, known: list[Clue]) -> int:
        """Only the latest attention counts, since later layers have confirmed the others."""
        return sum(
            any(
                role == old_role and all(abs(a - b) <= _TOLERANCE for a, b in zip(facts, old_facts))
                for old_role, old_facts in known
            )
            for role, facts in self.found[-3:]
        )
