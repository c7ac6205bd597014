"""Builds the user's model inside the worker."""

import importlib
import importlib.machinery
import importlib.util
import os
import sys
import warnings
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from types import ModuleType
from typing import Any

import torch
from torch import nn
from torch.nn.modules.module import register_module_parameter_registration_hook

from checkpoint_doctor.core.errors import DoctorError
from checkpoint_doctor.core.model import ModelIndex, Offer
from checkpoint_doctor.core.text import suggestion
from checkpoint_doctor.model.protocol import Export, Exported, Placement
from checkpoint_doctor.model.spec import Kind, ModelSpec
from checkpoint_doctor.model.torch_side import pretrained
from checkpoint_doctor.model.torch_side.describe import describe
from checkpoint_doctor.model.torch_side.origins import recording_origins
from checkpoint_doctor.model.torch_side.tensors import (
    all_tensors,
    dtype_of,
    has_plain_values,
    identity,
    raw_bytes,
)
from checkpoint_doctor.model.torch_side.trial import try_load


class Built:
    def __init__(self, spec: ModelSpec, placement: Placement) -> None:
        self._spec = spec
        make = (
            pretrained.factory(spec) if spec.kind is Kind.PRETRAINED else lambda: _construct(spec)
        )
        # So that the same command takes the same untrained values.
        torch.manual_seed(0)
        with recording_origins(), _placed(placement):
            self._model: nn.Module = make()

    def describe(self) -> ModelIndex:
        index = describe(self._model, self._spec.label)
        return (
            pretrained.adjust(index, self._model) if self._spec.kind is Kind.PRETRAINED else index
        )

    def answer(self, request: Offer | Export) -> object:
        if isinstance(request, Export):
            return self._export(request)
        if self._spec.kind is Kind.PRETRAINED:
            return pretrained.try_load(self._model, request)
        return try_load(self._model, request, expendable=True)

    def _export(self, request: Export) -> dict[str, Exported]:
        tensors = {**all_tensors(self._model), **self._model.state_dict()}
        written: dict[object, Exported] = {}
        entries = {}
        with open(request.path, "wb") as file:
            for name in request.names:
                tensor = tensors.get(name)
                if isinstance(tensor, torch.Tensor) and has_plain_values(tensor):
                    if identity(tensor) not in written:
                        written[identity(tensor)] = Exported(
                            file.tell(), tuple(tensor.shape), dtype_of(tensor)
                        )
                        file.write(raw_bytes(tensor))
                    entries[name] = written[identity(tensor)]
        return entries


@contextmanager
def _placed(placement: Placement) -> Iterator[None]:
    def to_meta(_module: nn.Module, _name: str, value: nn.Parameter | None) -> nn.Parameter | None:
        if type(value) is not nn.Parameter or value.is_meta:
            return None
        return nn.Parameter(torch.empty_like(value, device="meta"), value.requires_grad)

    if placement is not Placement.CPU:
        # A factory may load pretrained weights, and would warn of each.
        warnings.filterwarnings("ignore", ".*copying from a non-meta parameter")
    with ExitStack() as stack:
        if placement is Placement.META:
            stack.enter_context(torch.device("meta"))
        elif placement is Placement.BUFFERS:
            hook: Any = to_meta
            stack.callback(register_module_parameter_registration_hook(hook).remove)
        yield


def _construct(spec: ModelSpec) -> nn.Module:
    found: Any = _import(spec)
    for name in spec.attribute.split("."):
        if not hasattr(found, name):
            raise DoctorError(f"{spec.target} has no `{name}`.{suggestion(name, dir(found))}")
        found = getattr(found, name)
    if isinstance(found, nn.Module) and spec.arguments:
        raise DoctorError(f"`{spec.attribute}` is a model already, so it takes no --model-args.")
    if callable(found) and not isinstance(found, nn.Module):
        found = found(**spec.arguments)
    if not isinstance(found, nn.Module):
        raise DoctorError(
            f"`{spec.attribute}` gives a {type(found).__name__}, not a torch.nn.Module. Name a "
            "model's class, a function that returns a model, or an instance."
        )
    return found


def _import(spec: ModelSpec) -> ModuleType:
    sys.argv = [spec.target]
    if spec.kind is Kind.MODULE:
        sys.path.insert(0, os.getcwd())
        return importlib.import_module(spec.target)
    path = os.path.realpath(spec.target)
    sys.path.insert(0, os.path.dirname(path))
    sys.path.append(os.getcwd())
    name = os.path.splitext(os.path.basename(path))[0].replace(".", "_")
    # Never `__main__`, which would start the file's training; never a module that is in use.
    name = f"_model_{name}" if name in sys.modules else name
    loader = importlib.machinery.SourceFileLoader(name, path)
    module_spec = importlib.util.spec_from_file_location(name, path, loader=loader)
    assert module_spec is not None
    module = sys.modules[name] = importlib.util.module_from_spec(module_spec)
    loader.exec_module(module)
    return module
