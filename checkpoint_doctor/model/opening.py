"""Gives the model that a spec names."""

from collections.abc import Iterator
from contextlib import contextmanager

from checkpoint_doctor.core.model import Described, Model
from checkpoint_doctor.model.spec import ModelSpec, SpecKind


@contextmanager
def open_model(spec: ModelSpec) -> Iterator[Model]:
    if spec.kind is SpecKind.MANIFEST:
        from checkpoint_doctor.model.manifest import read_manifest

        yield Described(read_manifest(spec.target))
        return
    from checkpoint_doctor.model.client import WorkerModel

    model = WorkerModel(spec)
    try:
        yield model
    finally:
        model.close()
