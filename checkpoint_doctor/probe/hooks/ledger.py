"""Accounts for each weight of a model: from which file and key, or as initialised, or changed.

It goes by values, so it need not know the loader. A loader only adds what values cannot show: that
a file was meant for a model, and which of its constant tensors were skipped.
"""

from __future__ import annotations

import gc
from collections.abc import Collection
from dataclasses import dataclass, field
from typing import NamedTuple

import torch
from torch import nn

from ..tensors import layers_in, slots
from . import lines
from .events import Account, Stack, Weight
from .initialisers import Initial
from .live_model import described, layer_lines
from .models import ByModule
from .samples import Sample, is_constant, is_traced, sample_of
from .sources import Read, Sources, Stored
from .watch import Watch

# A model that has taken nothing from a file is meant for it only if the shapes nearly agree.
_LEAST_ALIKE = 0.9


@dataclass
class Layer:
    token: str
    is_offered: bool = False
    # By a tensor's name in the layer: its sample when a loader last gave it, or skipped it.
    given: dict[str, tuple[Sample, Stack]] = field(default_factory=dict)
    skipped: dict[str, Sample] = field(default_factory=dict)


@dataclass
class TrackedModel:
    """A module that weights were loaded into, or that has been called."""

    token: str
    path: str | None = None
    stack: Stack = field(default_factory=list)
    # Whether a loader was called on it.
    is_loaded: bool = False
    # Whether that raised an error. Its gaps then matter only if the model runs all the same.
    has_failed: bool = False
    # Whether its account is that of the weights that it has run with.
    is_settled: bool = False


class WeightSlot(NamedTuple):
    name: str
    layer: Layer
    leaf: str
    tensor: torch.Tensor
    sample: Sample

    @property
    def token(self) -> str:
        return f"{self.layer.token}.{self.leaf}"


class Ledger:
    def __init__(self) -> None:
        self.models, self.layers = ByModule[TrackedModel](), ByModule[Layer]()
        self.have_run: set[str] = set()
        self.has_gaps = self.has_stepped = self.has_news = False

    def model(self, watch: Watch, module: nn.Module) -> TrackedModel:
        return self.models.get(module) or self.models.put(module, TrackedModel(watch.token()))

    def slots(self, watch: Watch, model: nn.Module) -> list[WeightSlot]:
        found = []
        for name, module, table, leaf in slots(model):
            tensor = None if leaf in module._non_persistent_buffers_set else table[leaf]
            if tensor is not None and (sample := sample_of(tensor)):
                layer = self.layers.get(module) or self.layers.put(module, Layer(watch.token()))
                found.append(WeightSlot(name, layer, leaf, tensor, sample))
        return found


def note_slots(
    watch: Watch,
    module: nn.Module,
    path: str | None,
    missed: Collection[str],
    untouched: Collection[str] = (),
) -> None:
    """Note what a loader gave and skipped. For `untouched` it was given the model's own tensors."""
    ledger, stack = watch.part(Ledger), lines.stack()
    found = ledger.slots(watch, module)
    initial = watch.part(Initial).stacks
    filled = {id(s.tensor) for s in found if s.name not in missed and s.name not in untouched}
    for slot in found:
        slot.layer.is_offered |= bool(path or missed or untouched)
        # A program may fill the dict up with copies of the model's own tensors.
        if id(slot.tensor) in filled and not (path and _is_only_initial(watch, slot, initial)):
            slot.layer.given[slot.leaf] = slot.sample, stack
        elif slot.name in missed and not is_given(slot):
            slot.layer.skipped[slot.leaf] = slot.sample
            ledger.has_gaps = True


def _is_only_initial(watch: Watch, slot: WeightSlot, initial: Collection[Sample]) -> bool:
    reads = watch.part(Sources).with_weights()
    return slot.sample in initial and not any(slot.sample in read.by_sample for read in reads)


def is_given(slot: WeightSlot) -> bool:
    return slot.layer.given.get(slot.leaf, (None,))[0] == slot.sample


class _Accountant:
    """Takes one model's account."""

    def __init__(self, watch: Watch, module: nn.Module) -> None:
        self.ledger, self.initial = watch.part(Ledger), watch.part(Initial).stacks
        self.reads, self.slots = (
            watch.part(Sources).with_weights(),
            self.ledger.slots(watch, module),
        )
        self.stored: dict[str, tuple[Read, Stored]] = {}
        for slot in self.slots:
            for read in () if is_constant(slot.sample) else self.reads:
                if slot.sample in read.by_sample:
                    self.stored[slot.token] = read, read.by_sample[slot.sample]
                    break
        self.fed_by = list(dict.fromkeys(read for read, _ in self.stored.values()))

    def meant_for(self) -> Read | None:
        """Return a file that is shaped like this model, if no other model has its tensors."""
        shapes = [tuple(slot.tensor.shape) for slot in self.slots if slot.tensor.dim() > 1]
        for read in self.reads:
            alike = sum(shape in read.shapes for shape in shapes)
            if alike > _LEAST_ALIKE * len(shapes) and not self._is_held(read):
                return read
        return None

    def _is_held(self, read: Read) -> bool:
        if not read.holders or not read.holders.isdisjoint(self.ledger.have_run):
            return bool(read.holders)
        # Only a cycle may keep the holder, as within an agent that refers to itself.
        gc.collect()
        return any(model.token in read.holders for _, model in self.ledger.models.items())

    def unplaced(self, read: Read) -> list[Stored]:
        """A file's other dicts, such as an optimizer's or an average's, are not for this model."""
        places = {stored.place for source, stored in self.stored.values() if source is read}
        return [
            stored
            for stored in read.tensors
            if stored.sample not in read.placed and (stored.place in places or not places)
        ]

    def weights(self, reads: list[Read]) -> dict[str, Weight]:
        left = {(s.name, s.shape): s for read in reads for s in self.unplaced(read)}
        lacking = {
            slot.token
            for slot in self.slots
            if slot.token not in self.stored and self._is_initial(slot, left)
        }
        # A bias of zeros is as new as the random weight beside it.
        layers = {
            slot.layer.token
            for slot in self.slots
            if slot.token in lacking and slot.tensor.dim() > 1
        }
        weights, counted = {}, set()
        for slot in self.slots:
            is_new = slot.layer.token in layers and is_constant(slot.sample) and not is_given(slot)
            is_counted = type(slot.tensor) is nn.Parameter and id(slot.tensor) not in counted
            counted.add(id(slot.tensor))
            weights[slot.token] = self._weight(slot, is_new or slot.token in lacking, is_counted)
        return weights

    def _is_initial(
        self, slot: WeightSlot, left: dict[tuple[str, tuple[int, ...]], Stored]
    ) -> bool:
        if is_given(slot):
            return False
        if slot.sample in self.initial and type(slot.tensor) is nn.Parameter:
            return True
        is_skipped = slot.layer.skipped.get(slot.leaf) == slot.sample
        if not is_constant(slot.sample):
            # Training, or a conversion of another file's tensors, may have given it these values.
            return is_skipped and not self.ledger.has_stepped and len(self.reads) <= 1
        namesake = left.get((slot.name, tuple(slot.tensor.shape)))
        was_given = not is_constant(slot.layer.given.get(slot.leaf, (slot.sample,))[0])
        is_passed_over = namesake is not None and namesake.sample != slot.sample
        return is_skipped or is_passed_over or (was_given and slot.tensor.dim() > 1)

    def _weight(self, slot: WeightSlot, is_initial: bool, is_counted: bool) -> Weight:
        read, stored = self.stored.get(slot.token, (None, None))
        stack, earlier = self.initial.get(slot.sample), slot.layer.given.get(slot.leaf)
        is_from_a_file = read is not None or is_given(slot)
        if is_constant(slot.sample):
            is_from_a_file |= any(slot.sample in source.by_sample for source in self.fed_by)
        return Weight(
            name=slot.name,
            layer=slot.layer.token,
            origin="initial" if is_initial else "file" if is_from_a_file else "changed",
            path=read.path if read else None,
            key=stored.key if stored else None,
            shape=tuple(slot.tensor.shape),
            parameter_count=slot.tensor.numel() if is_counted else 0,
            is_offered=slot.layer.is_offered,
            initialised_at=lines.site(stack) if stack and is_initial else None,
            loaded_at=earlier[1] if earlier and is_initial else None,
        )


def take_account(watch: Watch, module: nn.Module) -> Account | None:
    """Tell the doctor where a model has its weights from. Return None if no file concerns it."""
    if is_traced():
        return None
    ledger, books = watch.part(Ledger), _Accountant(watch, module)
    model = ledger.model(watch, module)
    parts = [part for part in map(ledger.models.get, layers_in(module)) if part is not None]
    loaded = [part for part in parts if part.is_loaded]
    meant = None if books.fed_by else books.meant_for()
    if not (books.fed_by or loaded or meant):
        return None
    for read, stored in books.stored.values():
        read.placed.add(stored.sample)
        read.holders.add(model.token)
    reads = books.fed_by or ([meant] if meant else [])
    weights = books.weights(reads)
    # A tensor that was transposed, split or merged cannot be followed, and may be anywhere.
    is_traceable = all(
        slot.token in books.stored or weights[slot.token]["origin"] == "initial"
        for slot in books.slots
        if type(slot.tensor) is nn.Parameter and not is_constant(slot.sample)
    )
    unplaced = {
        read.path: [s.key for s in books.unplaced(read) if not is_constant(s.sample)]
        for read in (reads if is_traceable else ())
    }
    sources: list[TrackedModel | Read] = [*loaded, *reads]
    latest = next((source for source in sources if source.path), sources[0])
    is_lacking = any(weight["origin"] == "initial" for weight in weights.values())
    ledger.has_news = True
    account = Account(
        kind="account",
        token=model.token,
        replaces=[part.token for part in parts],
        name=type(module).__name__,
        weights=weights,
        unplaced=unplaced,
        path=latest.path,
        stack=latest.stack,
        is_discarded=meant is not None and bool(meant.holders) and not loaded,
        model=described(watch, module) if is_lacking else None,
        built=layer_lines(watch, module) if is_lacking else {},
    )
    watch.send(account)
    return account
