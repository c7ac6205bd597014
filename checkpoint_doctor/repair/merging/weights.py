"""Works out the weight that each layer of the PeftModel computes with."""

from dataclasses import dataclass, field
from typing import NamedTuple

from checkpoint_doctor.bundles.adapters.contents import AdaptedLayer, Adapter, AdapterEntry
from checkpoint_doctor.core.dtypes import DType, Kind
from checkpoint_doctor.core.errors import DoctorError
from checkpoint_doctor.core.index import Form, Tensor, View
from checkpoint_doctor.core.layout import Dims
from checkpoint_doctor.core.steps import Term, formula
from checkpoint_doctor.core.text import dims_text
from checkpoint_doctor.core.values import Values
from checkpoint_doctor.model.adaptable import Structure
from checkpoint_doctor.repair.merging.formulas import merged_weight, scaled
from checkpoint_doctor.repair.merging.from_files import Orientations
from checkpoint_doctor.repair.merging.structure import KEEP_APART, Base

_USE_PEFT = "Merge it with PEFT's merge_and_unload()"
_RIGHT_BASE = "Use the base that it was trained on"


class MergedWeight(NamedTuple):
    term: Term
    # The tensor of the base or the adapter that any update is added to.
    source: Tensor
    # The other inputs to its values. Two weights with equal sources and inputs are equal.
    update: tuple[View | float, ...] = ()


def is_precise(dtype: DType) -> bool:
    return dtype.kind is Kind.FLOAT and dtype.size_bytes > 1


@dataclass(slots=True)
class MergedWeights:
    """The weights by the model's names. Tied names whose values are equal get the same term."""

    base: Base
    structure: Structure
    adapter: Adapter
    values: Values
    # As the base is loaded, and as the PeftModel has them. What no file holds is in neither.
    loaded: dict[str, MergedWeight] = field(default_factory=dict)
    tuned: dict[str, MergedWeight] = field(default_factory=dict)
    ties: dict[str, list[str]] = field(default_factory=dict)

    def compute(self) -> None:
        tensors, slots = {t.key: t for t in self.base.checkpoint.tensors}, self.structure.slots
        for name, slot in slots.items():
            self.ties.setdefault(slot.tie, []).append(name)
            for key in slot.keys:
                self.put(self.loaded, name, MergedWeight(key, tensors[key]))
        for tied in self.ties.values():
            if held := next((self.loaded[name] for name in tied if name in self.loaded), None):
                self.loaded |= {name: held for name in tied if name not in self.loaded}
        self.tuned = dict(self.loaded)
        is_copy = self.adapter.config.saved_module
        for entry in sorted(self.adapter.saved(), key=lambda e: bool(is_copy(e.base_name))):
            self.substitute(entry)
        orientations = Orientations(slots, self.adapter)
        for name, layer in self.adapter.layers().items():
            self.add(name, layer, orientations)

    def tied_to(self, name: str) -> list[str]:
        return self.ties[self.structure.slots[name].tie]

    def put(self, weights: dict[str, MergedWeight], name: str, weight: MergedWeight) -> None:
        others = (weights[other] for other in self.tied_to(name) if other in weights)
        weights[name] = next((other for other in others if self.are_equal(other, weight)), weight)

    def are_equal(self, first: MergedWeight, second: MergedWeight) -> bool:
        ours, theirs = ((*weight.update, weight.source.view) for weight in (first, second))
        return len(ours) == len(theirs) and all(
            self.values.equal(a, b) if isinstance(a, View) and isinstance(b, View) else a == b
            for a, b in zip(ours, theirs, strict=True)
        )

    def place(self, name: str) -> str:
        if name in self.structure.places:
            return self.structure.places[name]
        raise self.lacks(name)

    def substitute(self, entry: AdapterEntry) -> None:
        name, shape = self.place(entry.base_name), entry.tensor.view.shape
        if (in_base := self.structure.slots[name].shape)[1:] != shape[1:]:
            raise self.misfit(name, in_base, shape)
        self.put(self.tuned, name, MergedWeight(entry.tensor.key, entry.tensor))
        # PEFT copies a saved module. It loads anything else into the base's own, tied, tensor.
        if self.adapter.config.saved_module(entry.base_name) is None:
            for other in self.tied_to(name):
                if self.loaded.get(other) == self.loaded.get(name):
                    self.tuned[other] = self.tuned[name]
        elif self.structure.slots[name].is_read_directly:
            problem = f"the model also reads {name} directly, where PEFT's copy may not be used"
            raise self.base.refusal(problem, KEEP_APART)

    def add(self, module: str, layer: AdaptedLayer, orientations: Orientations) -> None:
        name, lora_shape = self.place(f"{module}.weight"), layer.shape
        if name not in self.tuned:
            raise self.lacks(name)
        source, refusal = self.tuned[name].source, self.base.refusal
        view = source.view
        if source.form is not Form.DENSE or not is_precise(view.dtype):
            raise refusal(f"{name} is quantized ({view.dtype})", "Use the unquantized base")
        if lora_shape is None or layer.up is None or layer.down is None:
            raise refusal(f"{module} lacks a matching lora_A and lora_B", "Save it again")
        if lora_shape[2:] and lora_shape[0] == view.shape[0] and lora_shape[1] > view.shape[1]:
            raise refusal(f"{name} is of a grouped convolution", KEEP_APART)
        transposed = self.is_transposed(name, layer, lora_shape, orientations)
        if view.shape != (lora_shape[::-1] if transposed else lora_shape):
            raise self.misfit(name, view.shape, lora_shape[::-1] if transposed else lora_shape)
        scale, factors = self.adapter.config.scale(module), (layer.up.view, layer.down.view)
        update: tuple[View | float, ...] = (
            scale,
            *([factor.permuted((1, 0)) for factor in factors[::-1]] if transposed else factors),
        )
        if layer.magnitude:
            update += (transposed, layer.magnitude.view)
        term = merged_weight(source.key, view.shape, layer, scale, transposed=transposed)
        self.put(self.tuned, name, MergedWeight(term, source, update))
        if layer.bias is not None:
            if (bias := f"{name.removesuffix('weight')}bias") not in self.tuned:
                problem = f"the adapter has `lora_bias`, and there is no {bias} to add that to"
                raise refusal(problem, KEEP_APART)
            source = self.tuned[bias].source
            term = formula("add", source.key, scaled(layer.bias.key, scale))
            self.put(self.tuned, bias, MergedWeight(term, source, (scale, layer.bias.view)))

    def is_transposed(
        self, name: str, layer: AdaptedLayer, shape: Dims, orientations: Orientations
    ) -> bool:
        """Refuse a layer in which a sum of weights is not known to do what the adapter does."""
        slot, refusal = self.structure.slots[name], self.base.refusal
        if slot.kind == "other":
            raise refusal(f"the layer of {name} has a forward pass of its own", KEEP_APART)
        # Training leaves the adapter of a layer that is never called at zero.
        summaries = (self.values.summary(t) for t in (layer.up, layer.down) if t)
        if slot.is_read_directly and not any(summary and summary.all_zero for summary in summaries):
            problem = f"the model also reads {name} directly, where PEFT does not add the adapter"
            raise refusal(problem, KEEP_APART)
        if slot.kind is not None:
            return slot.kind == "turned"
        if layer.is_embedding or len(shape) > 2:
            return layer.is_embedding
        if (transposed := orientations.is_transposed(name, *shape)) is None:
            raise refusal(
                f"{name} is square, and nothing shows whether it is of nn.Linear or of Conv1D",
                f"Give the model's folder as --base, with transformers installed. Or: {_USE_PEFT}",
            )
        return transposed

    def lacks(self, name: str) -> DoctorError:
        stem, model, slots = name.removesuffix("weight"), self.base.model, self.structure.slots
        if stem + "in_proj_weight" in slots or ".base_layer." in name:
            return self.base.refusal(f"{stem[:-1]} is an nn.MultiheadAttention", _USE_PEFT)
        if model and model.settings.get("quantization_config"):
            return self.base.refusal("the base is quantized", "Use the unquantized base")
        if name in slots and slots[name].new_key is None:
            return self.base.refusal(f"transformers converts {name} as it loads", _USE_PEFT)
        problem = f"the adapter changes {name}, which the base's files do not have"
        return self.base.refusal(problem, f"{_RIGHT_BASE}, with its config if it has one")

    def misfit(self, name: str, in_base: Dims, shape: Dims) -> DoctorError:
        problem = f"{name} is {dims_text(in_base)}, and the adapter needs {dims_text(shape)}"
        return self.base.refusal(problem, _RIGHT_BASE)
