"""Tells whether changing a layer's weight does what an adapter around that layer does."""

from __future__ import annotations

import ast
import copy
import inspect
import textwrap
from collections.abc import Iterator
from functools import cache

import torch
from torch import nn

_CONVOLUTIONS = (nn.Conv1d, nn.Conv2d, nn.Conv3d)
_NOT_VALUES = ("dtype", "device", "shape", "size", "is_cuda", "requires_grad")


def layer_kind(layer: nn.Module, conv1d: type) -> str:
    """Return "plain", "turned" where the outputs are the last axis, or else "other"."""
    for kind in (nn.Linear, nn.Embedding, conv1d, *_CONVOLUTIONS):
        if isinstance(layer, kind):
            is_usual = type(layer).forward is kind.forward or _computes_as(layer, kind)  # type: ignore[attr-defined]
            is_usual &= getattr(layer, "padding_mode", "zeros") == "zeros"
            is_usual &= getattr(layer, "max_norm", None) is None
            if is_usual:
                return "turned" if kind in (nn.Embedding, conv1d) else "plain"
    return "other"


def _computes_as(layer: nn.Module, kind: type) -> bool:
    """Run a subclass's own `forward` on a small weight."""
    if kind not in (nn.Linear, nn.Embedding):
        return False
    small, weight = copy.copy(layer), torch.randn(6, 4)
    small._parameters = {"weight": nn.Parameter(weight), "bias": None}
    small._buffers = {name: torch.tensor(2.0) for name in layer._buffers}
    vars(small)["padding_idx"] = None
    if kind is nn.Linear:
        given = torch.randn(2, 3, 4)
        wanted = given @ weight.T
    else:
        given = torch.tensor([[3, 0, 2]])
        # PEFT scales its update by an attribute of this name, and by no other.
        scale = getattr(small, "embed_scale", None)
        wanted = weight[given] * (1 if scale is None else scale)
    try:
        return bool(torch.allclose(small.forward(given), wanted, atol=1e-4))
    # It needs other arguments or sizes, or returns more than a tensor.
    except Exception:
        return False


def read_directly(model: nn.Module) -> set[nn.Module]:
    """Return the layers whose weight another's `forward` takes, which bypasses an adapter."""
    found: set[nn.Module] = set()
    for parent in model.modules():
        kind: type = type(parent)
        if isinstance(parent, nn.MultiheadAttention):
            found.add(parent.out_proj)
        # PEFT replaces a layer in its parent, and a plain list goes on holding the old one.
        for held in (value for value in vars(parent).values() if isinstance(value, (list, tuple))):
            found |= {layer for layer in held if isinstance(layer, nn.Module)}
        if names := _weights_read_by(kind):
            inner = parent.named_modules(remove_duplicate=False)
            found |= {layer for path, layer in inner if _attribute_in(path) in names}
    return found


def computes_with(model: nn.Module, field: str) -> bool:
    """Tell whether any `forward` looks at an attribute of this name."""
    nodes = (node for kind in set(map(type, model.modules())) for node in _forward_nodes(kind))
    return any(isinstance(node, ast.Attribute) and node.attr == field for node in nodes)


def _attribute_in(path: str) -> str | None:
    return next((word for word in reversed(path.split(".")) if not word.isdecimal()), None)


@cache
def _weights_read_by(kind: type) -> set[str]:
    nodes = _forward_nodes(kind)
    harmless = {n.value for n in nodes if isinstance(n, ast.Attribute) and n.attr in _NOT_VALUES}
    for node in nodes:
        if isinstance(node, ast.Call) and getattr(node.func, "id", "") == "isinstance":
            harmless.update(node.args)
    names = set()
    for node in nodes:
        if isinstance(node, ast.Attribute) and node.attr == "weight" and node not in harmless:
            owner = node.value.value if isinstance(node.value, ast.Subscript) else node.value
            names.add(getattr(owner, "attr", None) or getattr(owner, "id", ""))
    return names - {"self", ""}


@cache
def _forward_nodes(kind: type) -> list[ast.AST]:
    """Return the syntax of `forward`, and of the methods that it calls."""
    nodes: list[ast.AST] = []
    methods = [] if kind.__module__.startswith("torch.") else ["forward"]
    for name in methods:
        function = inspect.unwrap(getattr(kind, name))
        in_method = list(_walk(ast.parse(textwrap.dedent(inspect.getsource(function)))))
        called = {node.attr for node in in_method if isinstance(node, ast.Attribute)}
        methods += [
            other
            for other in sorted(called - {*methods, *dir(nn.Module)})
            if inspect.isfunction(getattr(kind, other, None))
        ]
        nodes += in_method
    return nodes


def _walk(node: ast.AST) -> Iterator[ast.AST]:
    yield node
    # Llama and BLOOM keep a branch that repeats the rounding of their pretraining, slice by slice.
    is_off = isinstance(node, ast.If) and "pretraining_tp" in ast.dump(node.test)
    for child in node.orelse if is_off else ast.iter_child_nodes(node):  # type: ignore[attr-defined]
        yield from _walk(child)
