"""Turns a successful attempt into a formula for every tensor of the new model."""

from __future__ import annotations

from typing import Any

import torch

from ..failures import Refusal
from .attempt import PortAttempt
from .sides import NewSide, OldSide
from .terms import Term, as_data, source, sources
from .windows import assembled


def copy_indices(old: OldSide, new: NewSide) -> dict[str, Term]:
    """Give the new model the old one's buffers of whole numbers, such as a fixed shuffle."""
    terms = {}
    for name, tensor in new.saved.tensors.items():
        if not tensor.is_floating_point() and tensor.numel() > 1:
            alike = [n for n in old.keys if _leaf(n) == _leaf(name) and _fits(old.real[n], tensor)]
            if len(alike) == 1:
                tensor.copy_(old.real[alike[0]])
                terms[name] = source(alike[0], tensor.shape)
    return terms


def arrangement(
    old: OldSide, new: NewSide, attempt: PortAttempt, indices: dict[str, Term]
) -> dict[str, Any]:
    """`formulas` are over the file's keys. What is `built` keeps the values it is built with."""
    found = {name: assembled(pieces) for name, pieces in attempt.pieces.items()}
    terms = {**indices, **{name: term for name, term in found.items() if term is not None}}
    unproved = []
    for name in [name for name in new.saved.tensors if name not in terms and name not in found]:
        partner = _partner(name, old, new, terms, is_used=name in attempt.kept)
        if partner is not None:
            terms[name] = source(partner, old.real[partner].shape)
            if name in new.saved.learnt:
                unproved.append(name)
    read = {name for term in terms.values() for name in sources(term)}
    if absent := sorted(read - old.keys.keys()):
        raise Refusal(
            f"--from-model makes {absent[0]} while it loads, and the file has no such tensor. Load "
            "that model, save its state_dict(), and port the file that you get."
        )
    firsts = new.saved.firsts
    left = [name for name, first in firsts.items() if first not in terms]
    return {
        "formulas": {n: as_data(terms[f], old.keys) for n, f in firsts.items() if f in terms},
        "built": [name for name in left if firsts[name] not in new.saved.learnt],
        "unreached": [name for name in left if firsts[name] in new.saved.learnt],
        "unproved": unproved,
    }


def _leaf(name: str) -> str:
    return name.rpartition(".")[2]


def _layer(name: str) -> str:
    return name.removesuffix(_leaf(name))


def _fits(old: torch.Tensor, new: torch.Tensor) -> bool:
    return old.shape == new.shape and old.dtype == new.dtype


def _partner(
    name: str, old: OldSide, new: NewSide, terms: dict[str, Term], *, is_used: bool
) -> str | None:
    """For a tensor that the search gave no values: one from the same layer, or of the same name."""
    tensor = new.saved.tensors[name]
    beside = (term for other, term in terms.items() if _layer(other) == _layer(name))
    names = [_layer(old_name) + _leaf(name) for term in beside for old_name in sources(term)]
    names = [n for n in (*names, name) if n in old.keys]
    if name in new.saved.learnt:
        read = {n for term in terms.values() for n in sources(term)}
        return next((n for n in names if n not in read and _fits(old.real[n], tensor)), None)
    if not is_used and not tensor.dim():
        # A counter, such as a norm's `num_batches_tracked`.
        return next((n for n in names if _fits(old.real[n], tensor)), None)
    buffers = (n for n in (*names, *old.keys) if n not in old.saved.learnt)
    return next(
        (n for n in buffers if _fits(old.real[n], tensor) and old.real[n].equal(tensor)), None
    )
