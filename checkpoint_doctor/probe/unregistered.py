"""Finds the layers and Parameters that a module keeps in plain containers, and so never saves."""

from __future__ import annotations

import inspect
import re
from collections.abc import Iterator
from contextlib import suppress
from typing import Any

from torch import nn

from .origins import origin_of
from .places import shown

_CONTAINERS = (list, tuple, dict, set)
# Besides torch's own tables: Lightning keeps copies of a constructor's arguments.
_BOOKKEEPING = frozenset((*vars(nn.Module()), "_hparams", "_hparams_initial"))
_DEEPEST = 3


def unregistered_in(model: nn.Module) -> Iterator[dict[str, Any]]:
    registered: set[int] | None = None
    for path, module in model.named_modules():
        for name, value in vars(module).items():
            if name in _BOOKKEEPING or not isinstance(value, _CONTAINERS):
                continue
            parts = list(_parts(value, _DEEPEST))
            if parts and registered is None:
                registered = set(map(id, model.parameters()))
            # A frozen network is often hidden on purpose, and gets its values elsewhere.
            lost = [
                (part, own)
                for part in parts
                for own in (part.parameters() if isinstance(part, nn.Module) else [part])
                if id(own) not in (registered or ()) and own.requires_grad
            ]
            if lost:
                yield {
                    "attribute": f"{path}.{name}" if path else name,
                    "container": next(k.__name__ for k in _CONTAINERS if isinstance(value, k)),
                    "holds_layers": isinstance(lost[0][0], nn.Module),
                    "tensor_count": len({id(own) for _, own in lost}),
                    "location": _assignment(module, name) or _making(lost[0][0]),
                }


def _parts(value: object, depth: int) -> Iterator[Any]:
    if isinstance(value, (nn.Module, nn.Parameter)):
        yield value
    elif isinstance(value, _CONTAINERS) and depth:
        for item in value.values() if isinstance(value, dict) else value:
            yield from _parts(item, depth - 1)


def _assignment(module: nn.Module, name: str) -> str:
    assigns = re.compile(rf"\bself\.{re.escape(name)}\b[^=(\[]*=(?!=)")
    for base in type(module).__mro__:
        for function in filter(inspect.isfunction, vars(base).values()):
            with suppress(OSError, TypeError):
                lines, first = inspect.getsourcelines(function)
                for number, line in enumerate(lines, first):
                    if assigns.search(line):
                        return f"{shown(inspect.unwrap(function).__code__.co_filename)}:{number}"
    return ""


def _making(part: object) -> str:
    for layer in part.modules() if isinstance(part, nn.Module) else ():
        for leaf, tensor in layer.named_parameters(recurse=False):
            return origin_of(layer, leaf, tensor)[0]
    return ""
