"""Runs two fresh builds of a model on a checkpoint's values, each in a process of its own."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import ExitStack, closing
from math import dist, hypot
from typing import Any

from checkpoint_doctor.core.dtypes import DType
from checkpoint_doctor.core.errors import DoctorError
from checkpoint_doctor.core.index import Tensor
from checkpoint_doctor.core.running import (
    Forward,
    Imprecise,
    LayerInfo,
    NonFinite,
    Raised,
    Unsteady,
)
from checkpoint_doctor.model.handover import Handover
from checkpoint_doctor.model.inputs import Input
from checkpoint_doctor.model.spec import ModelSpec
from checkpoint_doctor.model.worker import Worker

# Of the largest value. Threads and GPUs may add in another order from run to run.
_TOLERANCE = 1e-4
# Of the norm of an output. Rounding alone stays far below it, also in bfloat16.
_CAST_TOLERANCE = 0.1


def run_forward(
    spec: ModelSpec,
    tensors: Mapping[str, Tensor],
    inputs: Sequence[Input],
    device: str,
    dtype: DType | None,
) -> Forward:
    """Use two processes, so that random values drawn on import and set orders differ too."""
    with ExitStack() as stack:
        workers = [stack.enter_context(closing(Worker(spec))) for _ in range(2)]
        handover = stack.enter_context(closing(Handover()))
        fields = {"inputs": handover.inputs(inputs), "values": handover.values(tensors)}
        request = {"spec": spec.as_request(), "device": device, **fields}
        runs, imprecise = list[dict[str, Any]](), list[Imprecise]()
        for seed, worker in enumerate(workers):
            run = worker.ask("forward", seed=seed, dtype=dtype and dtype.name, **request)
            if "raised" in run:
                return (Raised(layer=layer_from(run["raised"]), error=run["raised"]["error"]),)
            if dtype and dtype.size_bytes < 4 and not runs and not run["non_finite"]:
                wide = worker.ask("forward", seed=seed, dtype="float32", **request)
                imprecise += _imprecise(run, wide, dtype) if "outputs" in wide else ()
            # Only one model is in memory at a time.
            worker.stop()
            runs.append(run)
    return (*_non_finite(runs[0]["non_finite"]), *imprecise, *_unsteady(*runs))


def _imprecise(narrow: dict[str, Any], wide: dict[str, Any], dtype: DType) -> Iterator[Imprecise]:
    """An overflow need not reach the output as such: dividing by it gives zeros."""
    outputs = zip(narrow["outputs"], wide["outputs"], wide["are_floats"], strict=False)
    error = max((_error(a, b) for a, b, is_float in outputs if is_float), default=0.0)
    if error > _CAST_TOLERANCE:
        calls = zip(narrow["layers"], wide["layers"], strict=False)
        name, line = next((a[:2] for a, b in calls if _error(a[2], b[2]) >= error / 2), ("", ""))
        yield Imprecise(LayerInfo(name=name, line=line), dtype.name, error)


def _error(found: Sequence[float], wanted: Sequence[float]) -> float:
    """Results of different lengths, such as the boxes above a threshold, cannot be compared."""
    if len(found) != len(wanted):
        return 0.0
    return dist(found, wanted) / (max(hypot(*wanted), hypot(*found)) or 1)


def layer_from(reply: dict[str, Any]) -> LayerInfo:
    name, kind, line = reply["name"], reply["kind"], reply["line"]
    return LayerInfo(name=name, kind=kind, line=line, tensors=tuple(reply["tensors"]))


def _non_finite(found: dict[str, Any] | None) -> Iterator[NonFinite]:
    if found is not None and found["given"]:
        raise DoctorError("--input holds NaN or infinity itself. Give finite values.")
    if found is not None:
        values, reaches = tuple(found["values"]), found["reaches_output"]
        yield NonFinite(layer=layer_from(found), values=values, reaches_output=reaches)


def _unsteady(first: dict[str, Any], second: dict[str, Any]) -> Iterator[Unsteady]:
    if len(first["outputs"]) == len(second["outputs"]) and all(
        map(_are_close, first["outputs"], second["outputs"])
    ):
        return
    calls = zip(first["layers"], second["layers"], strict=False)
    name, line = next((a[:2] for a, b in calls if not _are_close(a[2], b[2])), ("", ""))
    unsaved = (
        n for n, checksum in first["unsaved"].items() if second["unsaved"].get(n) != checksum
    )
    yield Unsteady(layer=LayerInfo(name=name, line=line), unsaved=tuple(unsaved))


def _are_close(first: Sequence[float], second: Sequence[float]) -> bool:
    most = _TOLERANCE * max(map(abs, first), default=0.0)
    return len(first) == len(second) and all(
        abs(a - b) <= most for a, b in zip(first, second, strict=True)
    )
