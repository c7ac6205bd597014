"""Runs two fresh builds of a model on a checkpoint's values, each in a process of its own."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import ExitStack, closing
from typing import Any

from checkpoint_doctor.core.errors import DoctorError
from checkpoint_doctor.core.index import Tensor
from checkpoint_doctor.core.running import Forward, Layer, NonFinite, Raised, Unsteady
from checkpoint_doctor.model.handover import Handover
from checkpoint_doctor.model.inputs import Input
from checkpoint_doctor.model.spec import ModelSpec
from checkpoint_doctor.model.worker import Worker

# Of the largest value. Threads and GPUs may add in another order from run to run.
_TOLERANCE = 1e-4


def run_forward(
    spec: ModelSpec, tensors: Mapping[str, Tensor], inputs: Sequence[Input], device: str
) -> Forward:
    """Separate processes also differ in what is drawn on import, and in the order of sets."""
    with ExitStack() as stack:
        workers = [stack.enter_context(closing(Worker(spec))) for _ in range(2)]
        handover = stack.enter_context(closing(Handover()))
        fields = {"inputs": handover.inputs(inputs), "values": handover.values(tensors)}
        runs = []
        for seed, worker in enumerate(workers):
            run = worker.ask("forward", spec=spec.as_request(), device=device, seed=seed, **fields)
            # Only one model is in memory at a time.
            worker.stop()
            if "raised" in run:
                return (Raised(layer=layer_from(run["raised"]), error=run["raised"]["error"]),)
            runs.append(run)
    return (*_non_finite(runs[0]["non_finite"]), *_unsteady(*runs))


def layer_from(reply: dict[str, Any]) -> Layer:
    name, kind, line = reply["name"], reply["kind"], reply["line"]
    return Layer(name=name, kind=kind, line=line, tensors=tuple(reply["tensors"]))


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
    yield Unsteady(layer=Layer(name=name, line=line), unsaved=tuple(unsaved))


def _are_close(first: Sequence[float], second: Sequence[float]) -> bool:
    most = _TOLERANCE * max(map(abs, first), default=0.0)
    return len(first) == len(second) and all(
        abs(a - b) <= most for a, b in zip(first, second, strict=True)
    )
