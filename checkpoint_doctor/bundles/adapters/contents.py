"""Sorts an adapter's tensors by the layers that they belong to."""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from typing import NamedTuple

from checkpoint_doctor.bundles.adapters.config import FILE, AdapterConfig
from checkpoint_doctor.bundles.pretrained.models import settings_of
from checkpoint_doctor.core.index import Checkpoint, Tensor
from checkpoint_doctor.core.layout import Dims

PREFIX = "base_model.model."
MAGNITUDE = "lora_magnitude_vector"
# A live model's keys have the adapter's name, such as `default`, before the leaf.
_FACTOR = re.compile(
    rf"(?P<layer>.+)\.(?P<part>lora_(embedding_)?[AB]|{MAGNITUDE})"
    r"(\.(?!weight$|bias$)[^.]+)?(?P<leaf>\.weight|\.bias)?"
)
_SAVED_COPY = re.compile(r"\.modules_to_save(\.(?!weight$|bias$)[^.]+)?(?=\.)")
_WRAPPERS = re.compile(r"(?<![^.])(_orig_mod|_fsdp_wrapped_module|_checkpoint_wrapped_module)\.")
_PREFIXES = re.compile(r"(module\.)*(base_model\.model\.)*")


class AdapterEntry(NamedTuple):
    tensor: Tensor
    # The module's name in the base.
    layer: str
    # The rest of the key that PEFT reads: `lora_A.weight`, `base_layer.bias`, `weight`.
    part: str

    @property
    def is_factor(self) -> bool:
        return self.part.startswith("lora_")

    @property
    def base_name(self) -> str:
        """The tensor of the base that it changes or replaces."""
        leaf = "weight" if self.is_factor else self.part.rpartition(".")[2]
        return f"{self.layer}.{leaf}".replace(".base_layer.", ".").lstrip(".")

    def key_at(self, layer: str) -> str:
        return PREFIX + f"{layer}.{self.part}".lstrip(".")


class AdaptedLayer(NamedTuple):
    """Its change is `up` times `down`, scaled."""

    down: Tensor | None
    up: Tensor | None
    bias: Tensor | None
    magnitude: Tensor | None
    is_embedding: bool

    @property
    def tensors(self) -> list[Tensor]:
        return [tensor for tensor in (self.down, self.up, self.bias, self.magnitude) if tensor]

    @property
    def rank(self) -> int | None:
        """None unless the two matrices can be multiplied."""
        down, up = (t.view.shape if t else () for t in (self.down, self.up))
        return down[0] if len(down) == len(up) > 1 and down[0] == up[1] else None

    @property
    def shape(self) -> Dims | None:
        """Of the weight that it changes, with the outputs first."""
        if not (self.down and self.up and self.rank):
            return None
        return self.up.view.shape[0], *self.down.view.shape[1:]


@dataclass(frozen=True, slots=True)
class Adapter:
    config: AdapterConfig
    entries: tuple[AdapterEntry, ...]

    def layers(self) -> dict[str, AdaptedLayer]:
        parts: dict[str, dict[str, Tensor]] = {}
        for entry in self.entries:
            if entry.is_factor:
                factors = parts.setdefault(entry.layer, {})
                factors[entry.part.removesuffix(".weight")] = entry.tensor
        return {
            name: AdaptedLayer(
                factors.get("lora_A") or factors.get("lora_embedding_A"),
                factors.get("lora_B") or factors.get("lora_embedding_B"),
                factors.get("lora_B.bias"),
                factors.get(MAGNITUDE),
                "lora_embedding_A" in factors,
            )
            for name, factors in parts.items()
        }

    def saved(self) -> Iterator[AdapterEntry]:
        """Yield the tensors that replace the base's: heads, embeddings, biases."""
        return (e for e in self.entries if not e.is_factor and ".original_module" not in e.layer)


def is_adapter(checkpoint: Checkpoint) -> bool:
    shards = checkpoint.folder.shards if checkpoint.folder and checkpoint.bundle else {}
    return bool(shards) and all(name.startswith("adapter_model") for name in shards)


def adapter_in(checkpoint: Checkpoint) -> Adapter | None:
    if checkpoint.bundle is None or not is_adapter(checkpoint):
        return None
    config = AdapterConfig(settings_of(checkpoint.bundle.part(FILE)))
    return Adapter(config, tuple(AdapterEntry(t, *split_key(t.key)) for t in checkpoint.tensors))


def split_key(key: str) -> tuple[str, str]:
    """Return the layer and the part, without what wrappers and a live PeftModel add."""
    name = _PREFIXES.sub("", _WRAPPERS.sub("", key), count=1)
    if found := _FACTOR.fullmatch(name):
        return found["layer"], found["part"] + (found["leaf"] or "")
    layer, _, leaf = _SAVED_COPY.sub("", name).rpartition(".")
    if layer.endswith(".base_layer"):
        return layer.removesuffix(".base_layer"), f"base_layer.{leaf}"
    return layer, leaf
