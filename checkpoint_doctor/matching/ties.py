"""Relates the file's values for tensors that share memory in the model."""

from collections.abc import Iterable

from checkpoint_doctor.core import layout
from checkpoint_doctor.core.index import Form, View
from checkpoint_doctor.core.layout import Dims
from checkpoint_doctor.core.model import ModelTensor
from checkpoint_doctor.core.steps import Term, formula
from checkpoint_doctor.matching.claims import Pair


def by_memory(pairs: Iterable[Pair]) -> dict[str, list[Pair]]:
    """Group the pairs that share memory in the model, the largest first."""
    groups: dict[str, list[Pair]] = {}
    for pair in pairs:
        groups.setdefault(pair.wanted.memory, []).append(pair)
    for sharers in groups.values():
        sharers.sort(key=lambda pair: -pair.tensor.view.numel)
    return groups


def settled_values(pair: Pair, other: ModelTensor) -> View | None:
    """Return the values that loading a pair gives to a tensor that shares its memory."""
    if pair.tensor.form is not Form.DENSE and pair.wanted.tie != other.tie:
        return None
    return _values_after_load(pair.tensor.view, pair.wanted, other)


def _values_after_load(values: View, loaded: ModelTensor, other: ModelTensor) -> View | None:
    """Return what `other` holds once `values` are copied into `loaded`, if that settles it."""
    if loaded.tie == other.tie:
        return values
    shape, stride = loaded.shape, loaded.stride
    if shape != values.shape or stride is None or other.shape is None or other.stride is None:
        return None
    start = other.offset - loaded.offset
    room = values.numel - layout.span(other.shape, other.stride)
    if not layout.is_dense(values.shape, stride) or not 0 <= start <= room:
        return None
    if layout.same_layout(values.shape, values.stride, stride):
        offset = values.offset_elements + start
        return values._replace(offset_elements=offset, shape=other.shape, stride=other.stride)
    # The file lays it out differently, so only whole axes can be followed, as in a transposition.
    in_file = dict(zip(_axes(values.shape, stride), values.stride, strict=True))
    axes = _axes(other.shape, other.stride)
    if start or any(axis[0] > 1 and axis not in in_file for axis in axes):
        return None
    return values._replace(shape=other.shape, stride=tuple(in_file.get(axis, 1) for axis in axes))


def tie_formula(key: str, loaded: ModelTensor, other: ModelTensor) -> Term:
    """Say the same as `settled_values` does, for any layout that the file's `key` may have."""
    if loaded.tie == other.tie:
        return key
    in_memory = formula("permute", key, axes=layout.memory_order(loaded.stride or ()))
    offset = other.offset - loaded.offset
    return formula("strided", in_memory, shape=other.shape, stride=other.stride, offset=offset)


def _axes(shape: Dims, stride: Dims) -> list[tuple[int, int]]:
    return list(zip(shape, stride, strict=True))
