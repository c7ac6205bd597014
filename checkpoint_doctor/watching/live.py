"""A program's model and state dict, in the forms that the rules take."""

from collections.abc import Sequence
from dataclasses import dataclass, fields, replace
from math import prod

from checkpoint_doctor.core.index import (
    Checkpoint,
    Form,
    Group,
    ModuleRecord,
    Storage,
    Tensor,
    View,
    whole_view,
)
from checkpoint_doctor.core.keys import join_key
from checkpoint_doctor.core.layout import contiguous_stride
from checkpoint_doctor.core.loaders import LOAD_STATE_DICT, Loader
from checkpoint_doctor.core.model import ModelIndex, Offer, Trial
from checkpoint_doctor.core.source import MemoryBytes
from checkpoint_doctor.formats.safetensors import SAFETENSORS
from checkpoint_doctor.formats.torch_zip import TORCH_ZIP
from checkpoint_doctor.matching.predict import predict_trial
from checkpoint_doctor.model.replies import dtype_from, index_from, trial_from
from checkpoint_doctor.probe.hooks.events import Description, Objections, StateDictLoad
from checkpoint_doctor.watching.event import Ask, Event, ProgramBytes

NOT_STRICT = replace(
    LOAD_STATE_DICT,
    name="load_state_dict(strict=False)",
    strict=False,
    on_missing="With strict=False they silently keep their random values.",
    on_unexpected="With strict=False they are silently skipped.",
    on_renamed="With strict=False none of them is loaded, and nothing is said.",
)


class _LenientIndex(ModelIndex):
    @property
    def loader(self) -> Loader:
        return NOT_STRICT


@dataclass(frozen=True, slots=True)
class WatchedModel:
    """Its load hooks are never run a second time, so only the real load is a trial."""

    ask: Ask
    index: ModelIndex
    # The keys and shapes that it was given.
    given: dict[str, tuple[int, ...]]
    objections: Objections | None = None
    has_values: bool = True

    def trial(self, offer: Offer) -> Trial | str:
        offered = {name: shape for name, (_, shape) in offer.tensors.items()}
        real = self.objections
        if real is not None and offered == self.given:
            return trial_from({**real})
        # from_pretrained renames keys itself, which only its own outcome could show.
        is_unknown = self.index.pretrained and real is None
        trial = predict_trial(self.index, offer, "the load failed before it gave an outcome")
        return trial if is_unknown else replace(trial, predicted=None)

    def fresh(self, names: Sequence[str]) -> dict[str, View]:
        values = {} if self.index.pretrained else self.ask("values", list(names))
        views = {}
        for name, (dtype_name, shape, data) in values.items():
            dtype = dtype_from(dtype_name)
            views[name] = whole_view(
                Storage(name, len(data), dtype, MemoryBytes(data)), shape, dtype
            )
        return views


def model_index(
    event: Event[object], description: Description, *, is_strict: bool = True
) -> ModelIndex:
    for row in (*description["tensors"].values(), *description["unregistered"]):
        row["location"] = event.resolved(row["location"])
    index = index_from(description, description["label"])
    if is_strict:
        return index
    return _LenientIndex(**{field.name: getattr(index, field.name) for field in fields(index)})


def state_checkpoint(event: Event[StateDictLoad]) -> Checkpoint:
    """A load copies values, so each tensor counts as contiguous. A handle is a tensor's number."""
    views: dict[int, View] = {}
    tensors, groups = [], {}
    for path, group in event.data["groups"].items():
        versions = group["versions"]
        modules = (
            None if versions is None else {at: ModuleRecord(n, at) for at, n in versions.items()}
        )
        groups[path] = Group(path, others={name: name for name in group["others"]}, modules=modules)
        for name, (number, dtype_name, shape, form) in group["tensors"].items():
            dtype, storage = dtype_from(dtype_name), None
            if form == Form.DENSE:
                size_bytes = prod(shape) * dtype.size_bytes
                storage = Storage(
                    name, size_bytes, dtype, ProgramBytes(event.ask, number, size_bytes)
                )
            view = views.setdefault(
                number, View(storage, 0, shape, contiguous_stride(shape), dtype)
            )
            tensors.append(
                Tensor(join_key(path, name), path, name, view, Form(form), handle=number)
            )
    return Checkpoint(
        SAFETENSORS.name if event.data["is_enforced"] else TORCH_ZIP.name,
        path=event.path or "the state dict",
        tensors=tensors,
        storages=[view.storage for view in views.values() if view.storage is not None],
        groups=groups,
    )
