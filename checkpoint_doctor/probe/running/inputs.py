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
from .sketches import uniform

# Each value with its keyword, if it has one.
Inputs = list[tuple[Optional[str], Any]]
MASK = "attention_mask"


def make_inputs(specs: list[dict[str, Any]], seed: int) -> Inputs:
    inputs: Inputs = []
    for position, spec in enumerate(specs):
        if spec["kind"] == "random":
            value: Any = _random(spec, f"input {seed} {position}")
        elif spec["kind"] == "ones":
            value = torch.ones(spec["shape"], dtype=getattr(torch, spec["dtype"]))
        elif spec["kind"] == "tensors":
            state = mapped(spec["values"])
            is_named = all(name.isidentifier() for name in state)
            value = state if is_named else tuple(state.values())
            value = next(iter(state.values())) if spec["name"] and len(state) == 1 else value
        else:
            value = users_function(f"--input {spec['label']}", spec["source"], seed)
        if spec["name"]:
            inputs.append((spec["name"], value))
        elif isinstance(value, Mapping):
            inputs += value.items()
        else:
            inputs += [(None, item) for item in (value if type(value) is tuple else (value,))]
    return inputs


def _random(spec: dict[str, Any], seed: str) -> torch.Tensor:
    dtype, shape, below = getattr(torch, spec["dtype"]), spec["shape"], spec["below"]
    shares = uniform(seed, torch.Size(shape).numel()).view(tuple(shape))
    values: torch.Tensor = (2 * shares - 1).erfinv() * 2**0.5 if below is None else shares * below
    return (values if dtype.is_floating_point or dtype.is_complex else values.floor()).to(dtype)


def users_function(option: str, source: dict[str, Any], seed: int, *arguments: Any) -> Any:
    """Return the result of the function that an option names."""
    try:
        found: Any = ImportedSource(source).module
        for name in source["attribute"].split("."):
            if not hasattr(found, name):
                known = did_you_mean(name, dir(found))
                raise Refusal(f"{option}: there is no `{name}` in it.{known}")
            found = getattr(found, name)
        torch.manual_seed(seed)
        return found(*arguments) if arguments or callable(found) else found
    except Refusal:
        raise
    except Exception as error:
        how = "with the model alone" if arguments else "without arguments"
        raise Refusal(
            f"{option} raised {type(error).__name__}{where(error)}: "
            f"{brief(error, 300).rstrip('.')}. It is called {how}."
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
