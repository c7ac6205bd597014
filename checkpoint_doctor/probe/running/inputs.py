"""Makes the arguments of a forward pass from what `--input` says, and calls the model."""

from __future__ import annotations

import inspect
from collections.abc import Iterator, Mapping
from typing import Any, Optional

import torch
from torch import nn

from ..failures import Refusal, brief, did_you_mean, where
from ..source.importing import ImportedSource
from .loading import mapped

# Each value with its keyword, if it has one.
Inputs = list[tuple[Optional[str], Any]]
MASK = "attention_mask"


def make_inputs(specs: list[dict[str, Any]], seed: int) -> Inputs:
    inputs: Inputs = []
    generator = torch.Generator().manual_seed(seed)
    for spec in specs:
        if spec["kind"] == "random":
            value: Any = _random(spec, generator)
        elif spec["kind"] == "ones":
            value = torch.ones(spec["shape"], dtype=getattr(torch, spec["dtype"]))
        elif spec["kind"] == "tensors":
            state = mapped(spec["values"])
            is_named = all(name.isidentifier() for name in state)
            value = state if is_named else tuple(state.values())
            value = next(iter(state.values())) if spec["name"] and len(state) == 1 else value
        else:
            value = _returned(spec, seed)
        if spec["name"]:
            inputs.append((spec["name"], value))
        elif isinstance(value, Mapping):
            inputs += value.items()
        else:
            inputs += [(None, item) for item in (value if type(value) is tuple else (value,))]
    return inputs


def _random(spec: dict[str, Any], generator: torch.Generator) -> torch.Tensor:
    dtype, shape, below = getattr(torch, spec["dtype"]), spec["shape"], spec["below"]
    if not (dtype.is_floating_point or dtype.is_complex):
        return torch.randint(below, shape, generator=generator).to(dtype)
    if below is None:
        return torch.randn(shape, generator=generator).to(dtype)
    uniform: torch.Tensor = torch.rand(shape, generator=generator) * below
    return uniform.to(dtype)


def _returned(spec: dict[str, Any], seed: int) -> Any:
    try:
        found: Any = ImportedSource(spec["source"]).module
        for name in spec["source"]["attribute"].split("."):
            if not hasattr(found, name):
                known = did_you_mean(name, dir(found))
                raise Refusal(f"--input {spec['label']}: there is no `{name}` in it.{known}")
            found = getattr(found, name)
        torch.manual_seed(seed)
        return found() if callable(found) else found
    except Refusal:
        raise
    except Exception as error:
        raise Refusal(
            f"--input {spec['label']} raised {type(error).__name__}{where(error)}: "
            f"{brief(error, 300).rstrip('.')}. It is called without arguments."
        ) from error


def keywords_of(model: nn.Module) -> list[str] | None:
    """Return the names that `forward` lists; None if it leaves them all open."""
    try:
        parameters = inspect.signature(model.forward).parameters.values()
    except (TypeError, ValueError):
        return []
    names = [p.name for p in parameters if p.kind not in (p.VAR_POSITIONAL, p.VAR_KEYWORD)]
    return None if not names and any(p.kind is p.VAR_KEYWORD for p in parameters) else names


def mask_keyword(model: nn.Module) -> str | None:
    """Return the name under which `forward` takes a mask of the padding."""
    takes = keywords_of(model)
    if takes is None or MASK in takes:
        return MASK
    return next((name for name in takes if "mask" in name or "pad" in name), None)


def call(model: nn.Module, inputs: Inputs, *, gradients: bool = False) -> Any:
    """A keyword that `forward` does not list goes by position, since two models seldom agree."""
    takes = keywords_of(model)
    inputs = [((name == MASK and mask_keyword(model)) or name, value) for name, value in inputs]
    keywords = {n: v for n, v in inputs if n is not None and (takes is None or n in takes)}
    positional = [value for name, value in inputs if name not in keywords]
    if takes is not None and not keywords.keys().isdisjoint(takes[: len(positional)]):
        # There is no position left for them, so `**kwargs` takes them or the error names them.
        keywords = {name: value for name, value in inputs if name is not None}
        positional = [value for name, value in inputs if name is None]
    # Some models draw random numbers even in evaluation mode.
    torch.manual_seed(0)
    with torch.set_grad_enabled(gradients):
        # A model may change its input in place.
        return model(*changed(positional, torch.clone), **changed(keywords, torch.clone))


def changed(value: Any, change: Any) -> Any:
    """Apply a function to each tensor within lists, tuples and dicts."""
    if isinstance(value, torch.Tensor):
        return change(value)
    if type(value) in (list, tuple):
        return type(value)(changed(item, change) for item in value)
    if type(value) is dict:
        return {name: changed(item, change) for name, item in value.items()}
    return value


def tensors_in(value: Any) -> Iterator[torch.Tensor]:
    if isinstance(value, torch.Tensor):
        yield value
    elif isinstance(value, (list, tuple, Mapping)):
        for item in value.values() if isinstance(value, Mapping) else value:
            yield from tensors_in(item)
    elif hasattr(type(value), "__dataclass_fields__"):
        yield from tensors_in([getattr(value, name) for name in value.__dataclass_fields__])
