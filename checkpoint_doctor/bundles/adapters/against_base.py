"""Lines an adapter up with a model: its base, or a PeftModel that was built for it."""

from collections.abc import Mapping
from dataclasses import dataclass

from checkpoint_doctor.bundles.adapters.contents import Adapter, AdapterEntry, split_key
from checkpoint_doctor.bundles.adapters.placing import places_in
from checkpoint_doctor.core.model import ModelIndex, ModelTensor

# PEFT builds the model for these with a head that the base's own class may lack.
HEAD_CLASSES = {
    "SEQ_CLS": "ForSequenceClassification",
    "TOKEN_CLS": "ForTokenClassification",
    "QUESTION_ANS": "ForQuestionAnswering",
}


@dataclass(frozen=True, slots=True)
class AdapterPlacement:
    # The base's own tensors, without what PEFT wraps them in.
    base: Mapping[str, ModelTensor]
    # The rank of each layer that the model has adapted already, if it is a PeftModel.
    ranks: Mapping[str, int]
    # The base's name for each `AdapterEntry.base_name` that it has.
    places: Mapping[str, str]
    # The adapter's task asks for another class than the one that the base's folder names.
    is_other_class: bool

    def layer_for(self, entry: AdapterEntry) -> str:
        """Return the layer under which PEFT looks for an entry."""
        place = self.places.get(entry.base_name, entry.base_name)
        return entry.layer if place == entry.base_name else place.rpartition(".")[0]


def placement_in(model: ModelIndex, adapter: Adapter) -> AdapterPlacement:
    names = [entry.base_name for entry in adapter.entries]
    base, ranks = _unwrapped(model.tensors)
    if model.saved_as and not ranks:
        # PEFT translates the names that a family had in transformers 4.
        older, _ = _unwrapped(model.saved_as)
        base = max(base, older, key=lambda tensors: sum(name in tensors for name in names))
    places, task = places_in(base, names), adapter.config.task
    lacks_head = task in HEAD_CLASSES and any(e.base_name not in base for e in adapter.saved())
    is_other = model.pretrained and (lacks_head or task == "FEATURE_EXTRACTION")
    return AdapterPlacement(base, ranks, places, is_other)


def _unwrapped(tensors: Mapping[str, ModelTensor]) -> tuple[dict[str, ModelTensor], dict[str, int]]:
    base, ranks = {}, {}
    for name, tensor in tensors.items():
        layer, part = split_key(name.replace(".original_module.", "."))
        if not part.startswith("lora_"):
            # PEFT adapts the fused projection of nn.MultiheadAttention as the module itself.
            leaf = part.replace("in_proj_weight", "weight")
            base[f".{layer}.{leaf}".replace(".base_layer.", ".").lstrip(".")] = tensor
        elif part.startswith(("lora_A", "lora_embedding_A")) and tensor.shape:
            ranks[layer] = tensor.shape[0]
    return base, ranks
