"""Builds a model, and loads into it the raw bytes that the doctor has read from a checkpoint."""

from __future__ import annotations

import mmap
import os
from typing import Any

import torch
from torch import nn

from ..arguments.tracing import ArgumentTrace
from ..failures import Refusal, brief
from ..makers.choose import maker_for
from ..makers.transformers import TransformersMaker, from_pretrained
from ..origins import recording_origins
from ..placement import placed
from ..session import Session

State = dict[str, torch.Tensor]


def mapped(values: dict[str, Any]) -> State:
    """`values` has a file's `path`, and the offset, shape and dtype of each of its `entries`."""
    memory: Any = None
    if os.path.getsize(values["path"]):
        with open(values["path"], "rb") as file:
            memory = mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_COPY)
    state = {}
    for name, (offset, shape, dtype_name) in values["entries"].items():
        dtype, count = getattr(torch, dtype_name), torch.Size(shape).numel()
        state[name] = (
            torch.frombuffer(memory, dtype=dtype, count=count, offset=offset).view(shape)
            if count
            else torch.empty(shape, dtype=dtype)
        )
    return state


def built(session: Session, spec: dict[str, Any], seed: int, placement: str = "cpu") -> Any:
    torch.manual_seed(seed)
    with recording_origins(), placed(placement):
        return maker_for(session, spec).make(spec["arguments"], ArgumentTrace())


def loaded(
    session: Session, spec: dict[str, Any], state: State, seed: int = 0, dtype: Any = None
) -> nn.Module:
    """Load as people do. With `dtype`, the model computes in that whatever the file holds."""
    is_transformers = isinstance(maker_for(session, spec), TransformersMaker)
    model = built(session, spec, seed, "meta" if is_transformers else "cpu")
    try:
        if is_transformers:
            model = from_pretrained(model, state, dtype)
        else:
            if dtype is not None:
                # `to` would also drop the imaginary part of a complex buffer.
                model._apply(lambda t: t.to(dtype) if t.is_floating_point() else t)
            # Whether the keys fit has been judged already, and only tensors have come here.
            nn.Module.load_state_dict(model, state, strict=False)
    except Exception as error:
        cause = f"{type(error).__name__}: {brief(error, 300)}"
        raise Refusal(f"the file's values would not load: {cause}") from error
    result: nn.Module = model
    result.eval()
    return result
