"""Finds the fields of a transformers config whose values are of a type that it refuses."""

from collections.abc import Iterator, Mapping
from typing import Any

from checkpoint_doctor.bundles.pretrained.families import FAMILIES, FAMILY_OF, ModelFamily
from checkpoint_doctor.bundles.pretrained.models import sections


def _sizes_of(family: ModelFamily) -> set[str]:
    factors = (name for axes in family.shapes.values() for axis in axes for name in axis.split("*"))
    return {family.depth, *(name for name in factors if not name.isdecimal())}


# These are numbers in every architecture that has them. A test asks transformers.
WHOLE_NUMBERS = frozenset(
    {"n_head", "n_heads", "encoder_attention_heads", "decoder_attention_heads", "decoder_layers"}
    | {"num_channels", "num_experts", "num_experts_per_tok", "num_local_experts", "sliding_window"}
    | {"image_size", "patch_size", "bos_token_id", "eos_token_id", "pad_token_id"}
).union(*map(_sizes_of, FAMILIES))
NUMBERS = frozenset(
    {"layer_norm_eps", "layer_norm_epsilon", "rms_norm_eps", "norm_eps", "initializer_range"}
    | {"dropout", "attention_dropout", "hidden_dropout_prob", "attention_probs_dropout_prob"}
)
# Where these are null, they follow from other fields.
_DERIVED = frozenset({"head_dim", "num_key_value_heads", "word_embed_proj_dim"})


def mistyped_fields(settings: Mapping[str, Any]) -> Iterator[tuple[str, object, str]]:
    """Yield each field with its value, and what that should be."""
    # With `auto_map`, the repository's own code decides what the fields mean.
    if "model_type" not in settings or "auto_map" in settings:
        return
    for prefix, section in sections(settings):
        family = FAMILY_OF.get(str(section["model_type"]))
        needed = _sizes_of(family) - _DERIVED if family else set()
        for name, value in section.items():
            if (name in needed and type(value) is not int) or (
                name in WHOLE_NUMBERS and isinstance(value, str | float)
            ):
                yield prefix + name, value, "a whole number"
            elif name in NUMBERS and isinstance(value, str):
                yield prefix + name, value, "a number"
