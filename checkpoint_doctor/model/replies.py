"""Turns the probe's plain data into the types that the rest of the doctor uses."""

import os
import sys
from collections.abc import Iterator
from dataclasses import replace
from math import prod
from typing import Any

from checkpoint_doctor.core import layout
from checkpoint_doctor.core.dtypes import DTYPES, DType, foreign
from checkpoint_doctor.core.model import ModelIndex, ModelTensor, Trial, Unregistered
from checkpoint_doctor.core.text import list_text, shorten


def dtype_from(name: str) -> DType:
    return DTYPES.get(name) or foreign(name)


def index_from(description: dict[str, Any], label: str) -> ModelIndex:
    tensors = _tensors(description["tensors"])
    for offsets in description["sharers"]:
        _mark_views(tensors, {name: at for name, at in offsets.items() if name in tensors})
    saved_as = description.get("saved_as")
    return ModelIndex(
        label,
        tensors,
        frozenset(description["non_persistent"]),
        tuple(description["other_keys"]),
        pretrained=description.get("pretrained", False),
        notes=tuple(_notes(description)),
        saved_as=None if saved_as is None else _tensors(saved_as),
        unregistered=tuple(Unregistered(**row) for row in description["unregistered"]),
        quantized=description.get("quantized", False),
    )


def trial_from(reply: dict[str, Any] | str) -> Trial | str:
    if isinstance(reply, str):
        return reply
    missing, unexpected, mismatched = (
        frozenset(reply[name]) for name in ("missing", "unexpected", "mismatched")
    )
    return Trial(missing, unexpected, mismatched, reply["error"])


def _tensors(rows: dict[str, dict[str, Any]]) -> dict[str, ModelTensor]:
    return {name: _tensor(name, **row) for name, row in rows.items()}


def _tensor(name: str, dtype: str, **fields: Any) -> ModelTensor:
    return ModelTensor(name, dtype_from(dtype), **fields)


def _mark_views(tensors: dict[str, ModelTensor], offsets: dict[str, int]) -> None:
    """Give a host and an offset to each tensor that lies in the largest one of its storage."""
    views = {name: (tensors[name].shape or (), tensors[name].stride or ()) for name in offsets}
    dense = [name for name, view in views.items() if layout.is_dense(*view)]
    if not dense:
        return
    host = max(dense, key=lambda name: (prod(views[name][0]), layout.is_contiguous(*views[name])))
    for name, view in views.items():
        offset, room = offsets[name] - offsets[host], prod(views[host][0]) - layout.span(*view)
        if 0 <= offset <= room and tensors[name].tie != tensors[host].tie:
            tensors[name] = replace(tensors[name], within=host, offset=offset)


def _notes(description: dict[str, Any]) -> Iterator[str]:
    if any(row["shape"] is None for row in description["tensors"].values()):
        yield "Lazy modules have no shapes yet, so theirs were not compared."
    python, versions = description.get("environment", (sys.executable, ()))
    if python != sys.executable:
        yield (
            f"The model was built and tried by {python}, with {list_text(versions)}. Findings "
            "about opening the file describe a current torch."
        )
    yield from description.get("notes", ())
    diverted = description.get("diverted", ())
    here = os.path.join(os.getcwd(), "")
    if paths := [path.removeprefix(here) for path in diverted if not path.startswith("`")]:
        yield (
            f"The model's code tried to write or remove {list_text(paths)}. That went to a "
            "temporary folder, and your files are as they were."
        )
    if commands := [shorten(text, 80) for text in diverted if text.startswith("`")]:
        yield f"The model's code tried to run {list_text(commands)}, which was skipped."
