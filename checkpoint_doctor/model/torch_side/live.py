"""A model in the caller's own process, and a load into it that is all or nothing."""

import copy
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any

import torch
from torch import nn

from checkpoint_doctor.core.index import Storage, View, whole_view
from checkpoint_doctor.core.model import Offer, Trial
from checkpoint_doctor.core.source import MemoryBytes
from checkpoint_doctor.model.replies import dtype_from, index_from, trial_from
from checkpoint_doctor.model.torch_side.heal import heal_in_place, is_expanded
from checkpoint_doctor.probe.describe import describe
from checkpoint_doctor.probe.tensors import (
    all_tensors,
    dtype_name,
    has_plain_values,
    layers_in,
    raw_bytes,
    slots,
)
from checkpoint_doctor.probe.trial import try_load


class LiveModel:
    has_values = True

    def __init__(self, module: nn.Module) -> None:
        self.module = module
        self.index = index_from(describe(module), type(module).__name__)

    def trial(self, offer: Offer) -> Trial | str:
        return trial_from(try_load(self.module, offer._asdict(), expendable=False))

    def fresh(self, names: Sequence[str]) -> dict[str, View]:
        tensors, views = all_tensors(self.module), {}
        for name in names:
            if name in tensors and has_plain_values(tensors[name]):
                data = MemoryBytes(bytes(raw_bytes(tensors[name])))
                dtype = dtype_from(dtype_name(tensors[name]))
                views[name] = whole_view(
                    Storage(name, data.size_bytes, dtype, data), tuple(tensors[name].shape), dtype
                )
        return views

    def load(self, state: dict[str, Any]) -> None:
        with _restored_on_failure(self.module):
            heal_in_place(self.module, is_expanded)
            self.module.load_state_dict(state)


@contextmanager
def _restored_on_failure(model: nn.Module) -> Iterator[None]:
    """A failed `load_state_dict` has already overwritten the keys that matched."""
    entries = [(table, leaf, table[leaf]) for _, _, table, leaf in slots(model)]
    tensors = {id(t): t for t in all_tensors(model).values() if not nn.parameter.is_lazy(t)}
    saved = [
        (t, t.data, None if is_expanded(t) else t.detach().to("cpu", copy=True))
        for t in tensors.values()
    ]
    extra = [
        (module, copy.deepcopy(module.get_extra_state()))
        for module in layers_in(model)
        if type(module).get_extra_state is not nn.Module.get_extra_state
    ]
    try:
        yield
    except BaseException:
        with torch.no_grad():
            for table, leaf, tensor in entries:
                table[leaf] = tensor
            for tensor, data, values in saved:
                tensor.data = data
                if values is not None:
                    tensor.copy_(values)
        for module, state in extra:
            module.set_extra_state(state)
        raise
