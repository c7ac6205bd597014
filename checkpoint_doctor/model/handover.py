"""Hands values to the probe as raw bytes, so that torch never opens a checkpoint."""

import os
import tempfile
from collections.abc import Iterable, Mapping
from dataclasses import asdict
from typing import Any, BinaryIO

from checkpoint_doctor.bundles.opening import open_checkpoint
from checkpoint_doctor.core.errors import DoctorError
from checkpoint_doctor.core.index import Form, Tensor, View
from checkpoint_doctor.core.text import size_text
from checkpoint_doctor.files.local import LocalPlace
from checkpoint_doctor.model.inputs import Input, RandomInput
from checkpoint_doctor.model.spec import ModelSpec
from checkpoint_doctor.values.computed import operand_of
from checkpoint_doctor.values.numpy_engine import NumpyEngine
from checkpoint_doctor.values.produce import produce

_ALIGNMENT_BYTES = 64


def can_hand_over(tensor: Tensor) -> bool:
    view = tensor.view
    is_known = view.dtype.is_number or view.dtype.name == "bool"
    return tensor.form is Form.DENSE and is_known and view.walkable


class Handover:
    """A temporary folder, with one file for each set of tensors."""

    def __init__(self) -> None:
        self._folder = tempfile.TemporaryDirectory(
            prefix="ckpt-doctor-", ignore_cleanup_errors=True
        )

    def close(self) -> None:
        self._folder.cleanup()

    def values(self, tensors: Mapping[str, Tensor]) -> dict[str, Any]:
        views = dict.fromkeys(tensor.view for tensor in tensors.values())
        descriptor, path = tempfile.mkstemp(dir=self._folder.name)
        try:
            with os.fdopen(descriptor, "wb") as file:
                offsets = _write(file, views)
        except OSError as error:
            needed = size_text(sum(view.size_bytes for view in views))
            raise DoctorError(
                f"Running the model needs {needed} in {tempfile.gettempdir()}: {error.strerror}. "
                "Set TMPDIR to a folder with room."
            ) from error
        entries = {
            n: (offsets[t.view], t.view.shape, t.view.dtype.name) for n, t in tensors.items()
        }
        return {"path": path, "entries": entries}

    def inputs(self, inputs: Iterable[Input]) -> list[dict[str, Any]]:
        return [{"label": one.label, "name": one.name, **self._source(one)} for one in inputs]

    def _source(self, given: Input) -> dict[str, Any]:
        if isinstance(given.source, dict):
            return given.source
        if isinstance(given.source, RandomInput):
            return {"kind": "random", **asdict(given.source)}
        if isinstance(given.source, ModelSpec):
            return {"kind": "function", "source": given.source.as_request()}
        with LocalPlace(given.source) as place:
            checkpoint = open_checkpoint(place)
            if not checkpoint.tensors or not all(map(can_hand_over, checkpoint.tensors)):
                cause = next((f" {defect.text}" for defect in checkpoint.defects), "")
                raise DoctorError(
                    f"--input {given.label}: the file does not hold plain tensors.{cause} Save a "
                    "tensor, a list or a dict of them, or give file.py:function."
                )
            tensors = {tensor.key: tensor for tensor in checkpoint.tensors}
            return {"kind": "tensors", "values": self.values(tensors)}


def _write(file: BinaryIO, views: Iterable[View]) -> dict[View, int]:
    engine, offsets, start = NumpyEngine(1), {}, 0

    def put(offset: int, data: memoryview) -> None:
        file.seek(start + offset)
        file.write(data)

    for view in views:
        offsets[view] = start
        produce(operand_of(view), put, engine)
        start += -(-view.size_bytes // _ALIGNMENT_BYTES) * _ALIGNMENT_BYTES
    return offsets
