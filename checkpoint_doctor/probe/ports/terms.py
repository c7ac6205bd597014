"""Formulas over the old model's tensors, in the operations that the doctor can stream."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from math import prod
from typing import Any, NamedTuple

import torch

Dims = tuple[int, ...]


class Term(NamedTuple):
    operation: str
    shape: Dims
    operands: tuple[Term, ...] = ()
    # A source's name, a slice's axis, start and stop, a permutation's axes, or the axis of a join.
    arguments: tuple[Any, ...] = ()


def source(name: str, shape: Sequence[int]) -> Term:
    return Term("source", tuple(shape), (), (name,))


def zeros(shape: Dims) -> Term:
    return Term("zeros", shape)


def reshape(term: Term, shape: Sequence[int]) -> Term:
    known = prod(size for size in shape if size != -1)
    wanted = tuple(prod(term.shape) // known if size == -1 else size for size in shape)
    if term.operation == "reshape":
        term = term.operands[0]
    return term if term.shape == wanted else Term("reshape", wanted, (term,))


def permute(term: Term, axes: Sequence[int]) -> Term:
    shape = tuple(term.shape[axis] for axis in axes)
    if term.operation == "permute":
        return permute(term.operands[0], [term.arguments[axis] for axis in axes])
    moved = [axis for axis in axes if term.shape[axis] > 1]
    if moved == sorted(moved):
        return reshape(term, shape)
    return Term("permute", shape, (term,), tuple(axes))


def inverse(axes: Sequence[int]) -> Dims:
    return tuple(sorted(range(len(axes)), key=axes.__getitem__))


def _resized(shape: Dims, axis: int, size: int) -> Dims:
    return (*shape[:axis], size, *shape[axis + 1 :])


def cut(term: Term, axis: int, start: int, stop: int) -> Term:
    if stop - start == term.shape[axis]:
        return term
    if term.operation == "slice" and term.arguments[0] == axis:
        return cut(term.operands[0], axis, term.arguments[1] + start, term.arguments[1] + stop)
    return Term("slice", _resized(term.shape, axis, stop - start), (term,), (axis, start, stop))


def join(terms: Sequence[Term], axis: int) -> Term:
    """Neighbouring slices of one tensor become one again."""
    parts = [terms[0]]
    for term in terms[1:]:
        last = parts[-1]
        are_slices = last.operation == term.operation == "slice" and last.operands == term.operands
        if are_slices and (axis, axis, last.arguments[2]) == (
            last.arguments[0],
            *term.arguments[:2],
        ):
            parts[-1] = cut(term.operands[0], axis, last.arguments[1], term.arguments[2])
        else:
            parts.append(term)
    shape = _resized(parts[0].shape, axis, sum(part.shape[axis] for part in parts))
    return parts[0] if len(parts) == 1 else Term("concatenate", shape, tuple(parts), (axis,))


def sources(term: Term) -> Iterator[str]:
    if term.operation == "source":
        yield term.arguments[0]
    for operand in term.operands:
        yield from sources(operand)


def evaluate(term: Term, tensors: Mapping[str, torch.Tensor]) -> torch.Tensor:
    operands = [evaluate(operand, tensors) for operand in term.operands]
    if term.operation == "source":
        return tensors[term.arguments[0]]
    if term.operation == "zeros":
        return next(iter(tensors.values())).new_zeros(term.shape, dtype=torch.float32)
    if term.operation == "reshape":
        return operands[0].reshape(term.shape)
    if term.operation == "permute":
        return operands[0].permute(term.arguments)
    if term.operation == "slice":
        axis, start, stop = term.arguments
        return operands[0].narrow(axis, start, stop - start)
    return torch.cat(operands, *term.arguments)


def as_data(term: Term, keys: Mapping[str, str]) -> Any:
    """Return a key of the file, or an operation with its operands and arguments."""
    if term.operation == "source":
        return keys[term.arguments[0]]
    arguments: dict[str, dict[str, Any]] = {
        "permute": {"axes": term.arguments},
        "slice": dict(zip(("axis", "start", "stop"), term.arguments)),
        "concatenate": dict(zip(("axis",), term.arguments)),
    }
    operands = [as_data(operand, keys) for operand in term.operands]
    return term.operation, operands, arguments.get(term.operation, {"shape": term.shape})
