"""Writes some of the built model's tensors to a file, in row-major order."""

from __future__ import annotations

import os
from typing import Any

import torch

from ..session import Session
from ..tensors import all_tensors, dtype_name, has_plain_values, identity, raw_bytes


def answer(session: Session, names: list[str]) -> dict[str, Any]:
    """Return the file's path, and each tensor's offset, shape and dtype."""
    tensors = {**all_tensors(session.model), **session.model.state_dict()}
    path = os.path.join(session.scratch, "values")
    written: dict[object, tuple[int, tuple[int, ...], str]] = {}
    entries = {}
    with open(path, "wb") as file:
        for name in names:
            tensor = tensors.get(name)
            if isinstance(tensor, torch.Tensor) and has_plain_values(tensor):
                if identity(tensor) not in written:
                    written[identity(tensor)] = file.tell(), tuple(tensor.shape), dtype_name(tensor)
                    file.write(raw_bytes(tensor))
                entries[name] = written[identity(tensor)]
    return {"path": path, "entries": entries}
