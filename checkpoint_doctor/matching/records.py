"""Compares two forward passes. The outputs decide; the layers only say where."""

from collections import Counter
from collections.abc import Iterator
from math import dist, hypot, inf, prod
from operator import eq, mul
from typing import NamedTuple

from checkpoint_doctor.core.records import ForwardRecord, LayerCall, Sketches, TensorSketch
from checkpoint_doctor.core.results.diff import LayerChange, OutputChange
from checkpoint_doctor.core.running import LayerInfo

# The relative error that other kernels may cause. scripts/measure_tolerance.py measures it.
TOLERANCES = {"float32": 1e-4, "float16": 0.03, "bfloat16": 0.25}
# A change may be small where it enters, and grow on its way to the output.
_LAYER_SHARE = 0.1
# Rounding errors grow from layer to layer too, but by less than this in one.
_LEAST_GROWTH = 4


class CallPair(NamedTuple):
    before: LayerInfo
    after: LayerInfo
    input_error: float
    output_error: float


def relative_error(old: TensorSketch, new: TensorSketch) -> float:
    """Return the L2 norm of the difference over that of `old`."""
    sizes = {(prod(sketch.shape), len(sketch.values), sketch.faults) for sketch in (old, new)}
    if len(sizes) > 1:
        return inf
    distance, norm = dist(old.values, new.values), hypot(*old.values)
    return distance / norm if norm else inf if distance else 0.0


def _paired(old: Sketches, new: Sketches) -> dict[str, str]:
    """Pair by name, and the rest by position: a tuple may have become a dict."""
    named = {name: name for name in old if name in new}
    rest = ([name for name in side if name not in named] for side in (old, new))
    return named | dict(zip(*rest, strict=False))


def output_changes(old: ForwardRecord, new: ForwardRecord) -> tuple[OutputChange, ...]:
    """Return an entry for each output of `old`. Those that only `new` has do not count."""
    pairs = _paired(old.outputs, new.outputs)
    return tuple(
        _output_change(name, before, new.outputs[pairs[name]] if name in pairs else None)
        for name, before in old.outputs.items()
    )


def _output_change(name: str, old: TensorSketch, new: TensorSketch | None) -> OutputChange:
    error, cosine, agreement = inf, None, None
    if new is not None and old.shape == new.shape:
        error = relative_error(old, new)
        if error < inf and (norms := hypot(*old.values) * hypot(*new.values)):
            cosine = max(-1.0, min(1.0, sum(map(mul, old.values, new.values)) / norms))
        if old.top and new.top:
            agreement = sum(map(eq, old.top, new.top)) / len(old.top)
    return OutputChange(
        name=name,
        shape_before=old.shape,
        shape_after=new.shape if new else None,
        relative_error=error,
        cosine=cosine,
        top_agreement=agreement,
    )


def added_outputs(old: ForwardRecord, new: ForwardRecord) -> list[str]:
    taken = set(_paired(old.outputs, new.outputs).values())
    return [name for name in new.outputs if name not in taken]


def input_differs(old: ForwardRecord, new: ForwardRecord) -> bool:
    error = _worst(old.inputs, new.inputs)
    return len(old.inputs) != len(new.inputs) or error > TOLERANCES["float32"] * _LAYER_SHARE


def _worst(old: Sketches, new: Sketches) -> float:
    pairs = _paired(old, new).items()
    return max((relative_error(old[one], new[other]) for one, other in pairs), default=0.0)


def call_pairs(old: ForwardRecord, new: ForwardRecord) -> list[CallPair]:
    """Pair the calls of layers that have the same name in both, in the order of `new`."""
    known = dict(_numbered(old))
    return [
        CallPair(
            known[key].layer,
            call.layer,
            _worst(known[key].given, call.given),
            _worst(known[key].result, call.result),
        )
        for key, call in _numbered(new)
        if key in known
    ]


def _numbered(record: ForwardRecord) -> Iterator[tuple[tuple[str, int], LayerCall]]:
    seen = Counter[str]()
    for call in record.calls:
        seen[call.layer.name] += 1
        yield (call.layer.name, seen[call.layer.name]), call


def first_departure(pairs: list[CallPair], tolerance: float) -> CallPair | None:
    """Return the first call whose input is the same and whose output is not."""
    noise = tolerance * _LAYER_SHARE
    for pair in pairs:
        grows = pair.output_error > _LEAST_GROWTH * pair.input_error
        if pair.input_error <= noise < pair.output_error and grows:
            return pair
    return None


def first_given_other_values(
    pairs: list[CallPair], within: str, tolerance: float
) -> LayerInfo | None:
    """Return the first layer within another whose input differs: the change lies before it."""
    prefix = f"{within}." if within else ""
    inner = (pair for pair in pairs if pair.after.name.startswith(prefix))
    return next((p.after for p in inner if p.input_error > tolerance * _LAYER_SHARE), None)


def layer_changes(pairs: list[CallPair]) -> tuple[LayerChange, ...]:
    """A layer that calls others returns just after the last of them."""
    names = ["", *(pair.after.name for pair in pairs)]
    return tuple(
        LayerChange(
            name=pair.after.name,
            line=pair.after.line,
            input_error=pair.input_error,
            output_error=pair.output_error,
            is_innermost=not previous.startswith(f"{pair.after.name}."),
        )
        for previous, pair in zip(names, pairs, strict=False)
        if pair.after.name
    )
