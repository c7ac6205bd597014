"""Finds the layers and Parameters that a module holds without registering, and so never saves."""

from __future__ import annotations

import ast
import gc
import inspect
import warnings
from collections import OrderedDict
from collections.abc import Iterator
from typing import Any

import torch
from torch import nn

from .origins import origin_of
from .places import shown
from .tensors import layers_in, parameters_in

_CONTAINERS = (list, tuple, dict, set)
# Besides torch's own tables: Lightning keeps copies of a constructor's arguments.
_BOOKKEEPING = frozenset((*vars(nn.Module()), "_hparams", "_hparams_initial"))
_DEEPEST = 3
_MOST_OPERATIONS = 4


def unregistered_in(model: nn.Module) -> Iterator[dict[str, Any]]:
    registered = set(map(id, parameters_in(model).values()))
    for path, module in model.named_modules():
        for name, value in vars(module).items():
            if name in _BOOKKEEPING:
                continue
            if isinstance(value, _CONTAINERS):
                found = _in_container(module, name, registered)
            else:
                found = _in_plain_tensor(module, name, registered)
            if found is not None:
                yield {"attribute": f"{path}.{name}" if path else name, **found}


def layers_held_by(model: nn.Module) -> Iterator[tuple[str, nn.Module]]:
    """Yield each layer in a plain container, with the attribute that holds it."""
    for path, module in nn.Module.named_modules(model):
        for name, value in vars(module).items():
            if name not in _BOOKKEEPING and isinstance(value, _CONTAINERS):
                layers = (part for part in _parts(value, _DEEPEST) if isinstance(part, nn.Module))
                yield from ((f"{path}.{name}".lstrip("."), layer) for layer in layers)


def _in_container(module: nn.Module, name: str, registered: set[int]) -> dict[str, Any] | None:
    value = vars(module)[name]
    # A frozen network is often hidden on purpose, and gets its values elsewhere.
    lost = [
        (part, parameter)
        for part in _parts(value, _DEEPEST)
        for parameter in (parameters_in(part).values() if isinstance(part, nn.Module) else [part])
        if id(parameter) not in registered and parameter.requires_grad
    ]
    if not lost:
        return None
    holds_layers = isinstance(lost[0][0], nn.Module)
    return {
        "container": next(kind.__name__ for kind in _CONTAINERS if isinstance(value, kind)),
        "holds_layers": holds_layers,
        "tensor_count": len({id(parameter) for _, parameter in lost}),
        "location": _assignment(module, name) or _line_that_made(lost[0][0]),
        "levels_to_wrap": _levels(value, nn.Module if holds_layers else nn.Parameter, _DEEPEST)
        or 0,
    }


def _in_plain_tensor(module: nn.Module, name: str, registered: set[int]) -> dict[str, Any] | None:
    if not _comes_from_a_lost_parameter(vars(module)[name], registered):
        return None
    # One that is made for each forward pass, such as a first state, is not a weight.
    if not (location := _assignment(module, name, only_in="__init__")):
        return None
    return {"container": "tensor", "holds_layers": False, "tensor_count": 1, "location": location}


def _parts(value: object, depth: int) -> Iterator[Any]:
    if isinstance(value, (nn.Module, nn.Parameter)):
        yield value
    elif isinstance(value, _CONTAINERS) and depth:
        for item in value.values() if isinstance(value, dict) else value:
            yield from _parts(item, depth - 1)


def _levels(value: Any, kind: type, most: int) -> int | None:
    """Count the nested containers. Return None if torch's own could not take their place."""
    if value is None or isinstance(value, kind):
        return 0
    if not most or type(value) not in (list, tuple, dict, OrderedDict):
        return None
    if isinstance(value, dict) and not all(map(_can_be_an_attribute, value)):
        return None
    items = value.values() if isinstance(value, dict) else value
    inner = [_levels(item, kind, most - 1) for item in items]
    return None if None in inner else 1 + max(filter(None, inner), default=0)


def _can_be_an_attribute(key: object) -> bool:
    """A ModuleDict keeps its entries as attributes, beside its methods."""
    is_name = isinstance(key, str) and bool(key) and "." not in key
    return is_name and not hasattr(nn.ModuleDict(), str(key))


def _comes_from_a_lost_parameter(value: object, registered: set[int]) -> bool:
    """Recognise `nn.Parameter(...).cuda()` and the like, by autograd's record of the operations."""
    node: Any = value.grad_fn if type(value) is torch.Tensor else None
    for _ in range(_MOST_OPERATIONS):
        inputs = [
            earlier for earlier, _ in getattr(node, "next_functions", ()) if earlier is not None
        ]
        if len(inputs) != 1:
            return False
        node = inputs[0]
        if isinstance(leaf := getattr(node, "variable", None), nn.Parameter):
            # Another model may register it, and would keep it in a dict.
            return id(leaf) not in registered and not any(
                isinstance(holder, dict) for holder in gc.get_referrers(leaf)
            )
    return False


def _assignment(module: nn.Module, name: str, only_in: str | None = None) -> str:
    """Return `file.py:12` for the first line of the module's methods that assigns the attribute."""
    for base in type(module).__mro__:
        for method in filter(inspect.isfunction, vars(base).values()):
            if only_in in (None, method.__name__) and (line := _line_assigning(method, name)):
                return f"{shown(inspect.unwrap(method).__code__.co_filename)}:{line}"
    return ""


def _line_assigning(method: Any, name: str) -> int | None:
    try:
        lines, first = inspect.getsourcelines(method)
        if not any(name in line for line in lines):
            return None
        # A method is indented, so it cannot be parsed alone.
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")
            nodes = ast.walk(ast.parse("".join(inspect.findsource(inspect.unwrap(method))[0])))
    except (OSError, TypeError, SyntaxError):
        return None
    stores = (n for n in nodes if isinstance(n, ast.Attribute) and isinstance(n.ctx, ast.Store))
    numbers = (node.lineno for node in stores if ast.unparse(node) == f"self.{name}")
    return min((number for number in numbers if 0 <= number - first < len(lines)), default=None)


def _line_that_made(part: object) -> str:
    for layer in layers_in(part) if isinstance(part, nn.Module) else ():
        for leaf, tensor in parameters_in(layer, recurse=False).items():
            return origin_of(layer, leaf, tensor)[0]
    return ""
