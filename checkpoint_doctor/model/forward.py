"""Runs fresh builds of a model on a checkpoint's values, each in a process of its own."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import ExitStack, closing
from typing import Any

from checkpoint_doctor.core.dtypes import DType
from checkpoint_doctor.core.errors import DoctorError
from checkpoint_doctor.core.index import Tensor
from checkpoint_doctor.core.records import ForwardRecord, record_from
from checkpoint_doctor.core.running import (
    Forward,
    Imprecise,
    LayerInfo,
    NonFinite,
    Raised,
    Unsteady,
)
from checkpoint_doctor.matching.records import TOLERANCES, added_outputs, call_pairs, output_changes
from checkpoint_doctor.model.handover import Handover
from checkpoint_doctor.model.inputs import Input
from checkpoint_doctor.model.spec import ModelSpec, SpecKind
from checkpoint_doctor.model.worker import Worker

# Of the norm of an output. Rounding alone stays below it, also in bfloat16.
_CAST_TOLERANCE = 0.1


def run_forward(
    spec: ModelSpec,
    tensors: Mapping[str, Tensor],
    inputs: Sequence[Input],
    device: str = "cpu",
    dtype: DType | None = None,
    *,
    builds: int = 2,
    is_gate: bool = False,
) -> tuple[Forward, list[ForwardRecord]]:
    """Return what went wrong, and the first build's records: as it is, then perhaps in float32.

    Builds have a process each, so that random values drawn on import and set orders differ too.
    """
    reads_folder = spec.kind is SpecKind.PRETRAINED and (is_gate or not inputs)
    with ExitStack() as stack:
        workers = [stack.enter_context(closing(Worker(spec))) for _ in range(builds)]
        handover = stack.enter_context(closing(Handover()))
        fields = {"inputs": handover.inputs(inputs), "values": handover.values(tensors)}
        request = {
            "spec": spec.as_request(),
            "device": device,
            "reads_folder": reads_folder,
            **fields,
        }
        runs, records = list[dict[str, Any]](), list[ForwardRecord]()
        for seed, worker in enumerate(workers):
            run = worker.ask("forward", seed=seed, dtype=dtype and dtype.name, **request)
            if "raised" in run:
                return (Raised(layer=layer_from(run["raised"]), error=run["raised"]["error"]),), []
            if not runs:
                records.append(record_from(run["record"]))
                is_narrow = records[0].dtype != "float32" and builds > 1
                if is_narrow and (dtype or is_gate) and not run["non_finite"]:
                    wide = worker.ask("forward", seed=seed, dtype="float32", **request)
                    records += [record_from(wide["record"])] if "record" in wide else []
            # Only one model is in memory at a time.
            worker.stop()
            runs.append(run)
    imprecise = _imprecise(records[0], records[-1], dtype) if dtype else ()
    unsteady = _unsteady(runs[0], runs[-1])
    return (*_non_finite(runs[0]["non_finite"]), *imprecise, *unsteady), records


def run_metric(spec: ModelSpec, tensors: Mapping[str, Tensor], function: ModelSpec) -> float:
    with closing(Worker(spec)) as worker, closing(Handover()) as handover:
        fields = {"label": function.label, "source": function.as_request()}
        values = handover.values(tensors)
        return float(worker.ask("metric", spec=spec.as_request(), values=values, **fields))


def _imprecise(narrow: ForwardRecord, wide: ForwardRecord, dtype: DType) -> Iterator[Imprecise]:
    """An overflow need not reach the output as such: dividing by it gives zeros.

    Indices may flip by rounding, and the boxes above a threshold may be more or fewer.
    """
    errors = (
        min(change.relative_error, 1.0)
        for change in output_changes(wide, narrow)
        if change.shape_before == change.shape_after
        and wide.data["outputs"][change.name]["is_float"]
    )
    if (error := max(errors, default=0.0)) > _CAST_TOLERANCE:
        yield Imprecise(_first_beyond(wide, narrow, error / 2), dtype.name, error)


def _first_beyond(old: ForwardRecord, new: ForwardRecord, error: float) -> LayerInfo:
    layers = (pair.after for pair in call_pairs(old, new) if pair.output_error > error)
    return next(layers, LayerInfo(""))._replace(kind="")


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
    """Threads and GPUs may add in another order from run to run."""
    old, new, most = (
        record_from(first["record"]),
        record_from(second["record"]),
        TOLERANCES["float32"],
    )
    if added_outputs(old, new) or any(o.relative_error > most for o in output_changes(old, new)):
        unsaved = (n for n, sum_ in first["unsaved"].items() if second["unsaved"].get(n) != sum_)
        yield Unsteady(layer=_first_beyond(old, new, most), unsaved=tuple(unsaved))
