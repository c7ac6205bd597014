"""Describes a program's model to the doctor."""

from __future__ import annotations

import linecache

from torch import nn

from ..describe import describe
from ..tensors import all_tensors, layers_in, memory_of
from . import views
from .events import Description, Stack
from .initialisers import Initial
from .watch import Watch

_PRETRAINED = ("PreTrainedModel", "ModelMixin")


def described(watch: Watch, model: nn.Module) -> Description | None:
    # FSDP's state_dict() waits for every rank, and the others may never call it.
    if any("_fsdp_wrapped_module" in module._modules for module in layers_in(model)):
        return None
    description, origins = describe(model), watch.part(views.Origins)
    description |= {"label": type(model).__name__, "expanded": {}}
    description["pretrained"] = any(kind.__name__ in _PRETRAINED for kind in type(model).__mro__)
    for name, tensor in all_tensors(model).items():
        if views.is_expanded(tensor) and name in description["tensors"]:
            calls = views.calls_before(watch, memory_of(tensor))
            makers = [c["line"] for c in calls if c["shares_memory"] and 0 in c["stride"]]
            description["expanded"][name] = makers[-1:]
            if line := origins.registered.get(memory_of(tensor)):
                place = {
                    "location": "{}:{}".format(*line),
                    "code": linecache.getline(*line).strip(),
                }
                description["tensors"][name] |= place
    return description


def layer_lines(watch: Watch, model: nn.Module) -> dict[str, Stack]:
    """Return the lines that built each tensor, if it still has its initial values."""
    initial = watch.part(Initial)
    return {name: s for name, t in all_tensors(model).items() if (s := initial.stack_of(t))}
