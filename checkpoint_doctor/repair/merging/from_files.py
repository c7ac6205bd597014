"""What a base's files show of its model, where the model itself is not asked."""

from collections.abc import Mapping

from checkpoint_doctor.bundles.adapters.contents import Adapter
from checkpoint_doctor.core.index import Checkpoint, tie_groups
from checkpoint_doctor.formats.safetensors import recorded_ties
from checkpoint_doctor.model.adaptable import BaseTensor, Structure


def structure_in(base: Checkpoint) -> Structure:
    ties = {tensor.key: tied[0].key for tied in tie_groups(base.tensors) for tensor in tied}
    slots = {
        t.key: BaseTensor(t.view.shape, ties.get(t.key, t.key), (t.key,), None)
        for t in base.tensors
    }
    for dropped, kept in recorded_ties(base).items():
        slots[dropped] = slots[kept]._replace(keys=())
    return Structure(slots, {})


def is_in_a_block(name: str) -> bool:
    """Embeddings and heads, which a model may tie to each other, lie outside numbered blocks."""
    return any(word.isdecimal() for word in name.split("."))


class Orientations:
    """Tells nn.Linear from transformers' Conv1D, which has its outputs last and always a bias."""

    def __init__(self, slots: Mapping[str, BaseTensor], adapter: Adapter) -> None:
        self._slots = slots
        # PEFT overwrites this as it wraps each layer, so it is only known to hold for the last.
        self._stated = bool(adapter.config.settings.get("fan_in_fan_out"))
        # For each module, whether the layers in it whose bias shows it are transposed.
        self._seen: dict[str, set[bool]] = {}
        for name, slot in slots.items():
            bias, shape = self._bias(name), slot.shape
            if bias and len(set(shape)) == len(shape) == 2 and bias.shape in (shape[:1], shape[1:]):
                for module in _modules_around(name):
                    self._seen.setdefault(module, set()).add(bias.shape == shape[1:])

    def _bias(self, name: str) -> BaseTensor | None:
        is_weight = name.endswith("weight")
        return self._slots.get(name.removesuffix("weight") + "bias") if is_weight else None

    def is_transposed(self, name: str, outputs: int, inputs: int) -> bool | None:
        """Return None for a square weight whose neighbours contradict the adapter's config."""
        if outputs != inputs:
            return self._slots[name].shape[1:] != (inputs,)
        if self._bias(name) is None:
            return False
        nearest = next((self._seen[m] for m in _modules_around(name) if m in self._seen), set())
        return self._stated if nearest <= {self._stated} else None


def _modules_around(name: str) -> list[str]:
    words = name.split(".")[:-1]
    return [".".join(words[:count]) for count in reversed(range(len(words)))]
