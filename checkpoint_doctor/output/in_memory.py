"""Makes the tensors of a plan in memory, as a state dict, where `write.py` makes a file."""

import os
import pickle
import tempfile
from collections import OrderedDict
from dataclasses import replace
from typing import Any

import torch

from checkpoint_doctor.core.errors import DoctorError
from checkpoint_doctor.core.index import Checkpoint, Form, View
from checkpoint_doctor.core.text import list_text
from checkpoint_doctor.files.sink import Sink
from checkpoint_doctor.output.blueprint import file_blueprint
from checkpoint_doctor.output.execute import execute
from checkpoint_doctor.values.computed import operand_of
from checkpoint_doctor.values.engine import Engine
from checkpoint_doctor.values.produce import produce

# Before it, even `weights_only=True` could be made to run code.
_FIRST_SAFE_LOADER = (2, 6)


def state_dict_of(checkpoint: Checkpoint, engine: Engine) -> dict[str, Any]:
    group = checkpoint.groups[""]
    dense = [t for t in checkpoint.tensors if t.form is Form.DENSE and t.group == ""]
    tensors = {view: _tensor(view, engine) for view in {t.view for t in dense}}
    state: Any = OrderedDict((tensor.name, tensors[tensor.view]) for tensor in dense)
    if group.others or len(dense) < len(checkpoint.tensors):
        done = set(dense)
        state.update(
            _through_torch(
                replace(checkpoint, tensors=[t for t in checkpoint.tensors if t not in done]),
                engine,
            )
        )
    if group.modules is not None:
        state._metadata = {
            p: {} if m.version is None else {"version": m.version} for p, m in group.modules.items()
        }
    return state  # type: ignore[no-any-return]


def _tensor(view: View, engine: Engine) -> torch.Tensor:
    tensor = torch.empty(view.numel, dtype=getattr(torch, view.dtype.name), device="cpu")
    if view.numel:
        memory = tensor.view(torch.uint8).numpy().data

        def put(offset: int, data: memoryview) -> None:
            memory[offset : offset + len(data)] = data

        produce(operand_of(view), put, engine)
    return tensor.view(view.shape)


def _through_torch(checkpoint: Checkpoint, engine: Engine) -> Any:
    """Sparse and quantized tensors, and extra state, are left to torch's safe loader."""
    if tuple(map(int, torch.__version__.split(".")[:2])) < _FIRST_SAFE_LOADER:
        raise DoctorError(
            f"{checkpoint.path} has extra state, or sparse or quantized tensors. Loading these "
            f"needs torch 2.6, since the loader of torch {torch.__version__} can be made to run a "
            "file's code. Upgrade torch. The model is unchanged."
        )
    with tempfile.TemporaryDirectory() as folder:
        path = os.path.join(folder, "rest.pt")
        with Sink(path) as sink:
            execute(file_blueprint(checkpoint), sink, {}, engine, lambda _: None)
        try:
            return torch.load(path, weights_only=True)
        except pickle.UnpicklingError:
            names = list_text(checkpoint.groups[""].others) or "a tensor"
            raise ValueError(f"{names} can be rebuilt only by running the file's code") from None
