"""Tells by its keys an adapter that a LoRA loader refuses, or loads only in part."""

import re
from collections.abc import Collection
from typing import NamedTuple

LOAD_LYCORIS = (
    "Load it on top of its base with the lycoris-lora package: `net, _ = "
    "lycoris.create_lycoris_from_weights(1.0, path, model)`, then `net.merge_to()`. For a "
    "pipeline, the model is `pipe.transformer` or `pipe.unet`."
)
_LYCORIS = {"lokr_w": "LoKr", "hada_w": "LoHa", "oft_blocks": "OFT", "oft_diag": "OFT"}
_LYCORIS_PART = re.compile(rf"\.({'|'.join(_LYCORIS)})(?:[12](?:_[ab])?)?$")
_INVERSION = re.compile(r"emb_params|string_to_param\.\*|<[^<>]+>|clip_[lg]")
_WRAPPED = re.compile(
    r"(?:unet|transformer|text_encoder(?:_\d)?)\.((?:base_model\.model\.|module\.|_orig_mod\.)+)"
)
_NEW_SPELLING = re.compile(r"\.lora_[AB]\.weight$")
_OLD_SPELLING = re.compile(r"\.(lora(?:_linear_layer)?)\.(down|up)\.weight$")


class Kind(NamedTuple):
    message: str
    hint: str
    # For a LoRA whose keys are at fault: pieces of them, and what belongs in their place.
    renames: tuple[tuple[str, str], ...] = ()


def other_kind(keys: Collection[str]) -> Kind | None:
    """Recognise an adapter that is not a LoRA."""
    if len(keys) <= 2 and keys and all(map(_INVERSION.fullmatch, keys)):
        return Kind(
            "The file is a textual inversion: the embedding of a new token, not a LoRA or a model.",
            "Load it with `pipe.load_textual_inversion(path, token=...)`. For clip_l and clip_g, "
            "pass each tensor with its own text_encoder and tokenizer.",
        )
    found = next(filter(None, map(_LYCORIS_PART.search, keys)), None)
    if found is None or any(".base_layer." in key for key in keys):
        return None
    what = f"{_LYCORIS[found[1]]}, with keys such as {found.string}"
    if found.string.startswith("base_model.model."):
        return Kind(
            f"The file is a PEFT adapter ({what}), not a LoRA or a model.",
            "Load its folder on top of its base: `PeftModel.from_pretrained(model, folder)`.",
        )
    hint = LOAD_LYCORIS
    if not found.string.startswith("lycoris_"):
        hint = "Load it on top of its base with the tool that trained it, or a web UI for LyCORIS."
    return Kind(f"The file is a LyCORIS adapter ({what}), not a plain LoRA or a model.", hint)


def misnamed_lora(keys: Collection[str]) -> Kind | None:
    """Recognise a pipeline's LoRA whose keys keep a wrapper's prefix, or mix two spellings."""
    new = [key for key in keys if _NEW_SPELLING.search(key)]
    old = list(filter(None, map(_OLD_SPELLING.search, keys)))
    factors = [*new, *(found.string for found in old)]
    wrapped = list(filter(None, map(_WRAPPED.match, factors)))
    renames = {found[0]: found[0].removesuffix(found[1]) for found in wrapped}
    causes = []
    if wrapped:
        causes.append(
            f"The LoRA's keys keep the prefix `{wrapped[0][1]}` of a wrapper, such as "
            "get_peft_model's, so they name no layer of the pipeline."
        )
    # diffusers converts each component's old spelling, unless its first key has the new one.
    first = {key.partition(".")[0]: key for key in reversed(list(keys))}
    components = {name for name, key in first.items() if ".lora_A." in key}
    if mixed := [found for found in old if found.string.partition(".")[0] in components]:
        causes.append(
            f"The keys mix two conventions, lora_A and {mixed[0][1]}.down, and load_lora_weights "
            "may load only the layers of one."
        )
        renames |= {f[0]: f".lora_{'A' if f[2] == 'down' else 'B'}.weight" for f in mixed}
    if not causes:
        return None
    code = "k" + "".join(f".replace({a!r}, {b!r})" for a, b in renames.items())
    hint = f"Rename them: give load_lora_weights `{{{code}: v for k, v in state.items()}}`."
    return Kind(" ".join(causes), hint, tuple(renames.items()))
