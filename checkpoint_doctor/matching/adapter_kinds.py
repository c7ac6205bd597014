"""Tells by its keys an adapter that a LoRA loader refuses, or loads only in part."""

import re
from collections.abc import Collection, Iterable
from enum import StrEnum, auto
from functools import reduce

from checkpoint_doctor.core.facts import Facts, Reader, Words
from checkpoint_doctor.matching.mismatch import Mismatch, Phrases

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


class AdapterLayout(StrEnum):
    TEXTUAL_INVERSION = auto()
    PEFT = auto()
    LYCORIS = auto()
    # LyCORIS under the names of another tool.
    WEB_UI = auto()


_LOADERS = {
    AdapterLayout.TEXTUAL_INVERSION: "Load it with `pipe.load_textual_inversion(path, token=...)`. "
    "For clip_l and clip_g, pass each tensor with its own text_encoder and tokenizer.",
    AdapterLayout.PEFT: "Load its folder on top of its base: `PeftModel.from_pretrained(model, "
    "folder)`.",
    AdapterLayout.LYCORIS: LOAD_LYCORIS,
    AdapterLayout.WEB_UI: "Load it on top of its base with the tool that trained it, or a web UI "
    "for LyCORIS.",
}


class NotALora(Mismatch):
    """The keys, such as `example`, are those of an adapter of another `method` than LoRA."""

    rules = ("adapter-kind", "unmerged-adapter")
    method: str
    layout: AdapterLayout
    example: str

    def phrases(self) -> Phrases:
        problem = f"The file is a {self.method} ({self.example}), not a plain LoRA or a model."
        return Phrases(problem, advice=_LOADERS[self.layout])


class MisnamedLora(Facts):
    """A pipeline's LoRA keeps a wrapper's prefix in its keys, or mixes two spellings."""

    rules = ("adapter-kind",)
    prefix: str | None
    # What stands before `.down`, in keys beside others with `lora_A`.
    old_spelling: str | None
    # Pieces of the keys, and what belongs in their place.
    renames: tuple[tuple[str, str], ...]
    # Whether those renames would give several keys one name.
    names_collide: bool

    def words(self, reader: Reader) -> Words:
        causes = []
        if self.prefix:
            causes.append(
                f"The LoRA's keys have the prefix `{self.prefix}`, so they name no layer of the "
                "pipeline."
            )
        if self.old_spelling:
            causes.append(
                f"The keys mix two conventions, lora_A and {self.old_spelling}.down, and "
                "load_lora_weights may load only the layers of one."
            )
        code = "k" + "".join(f".replace({old!r}, {new!r})" for old, new in self.renames)
        hint = f"Rename them: give load_lora_weights `{{{code}: v for k, v in state.items()}}`."
        if self.names_collide:
            hint = "Several keys would get one name. Export one adapter again."
        elif reader is Reader.FILE:
            hint += " `fix` writes such a file."
        return Words(" ".join(causes), hint)


def replaced(key: str, renames: Iterable[tuple[str, str]]) -> str:
    return reduce(lambda name, pair: name.replace(*pair), renames, key)


def other_kind(keys: Collection[str]) -> NotALora | None:
    """Recognise an adapter that is not a LoRA."""
    if len(keys) <= 2 and keys and all(map(_INVERSION.fullmatch, keys)):
        layout = AdapterLayout.TEXTUAL_INVERSION
        return NotALora(method="textual inversion", layout=layout, example=min(keys))
    found = next(filter(None, map(_LYCORIS_PART.search, keys)), None)
    if found is None or any(".base_layer." in key for key in keys):
        return None
    layout = AdapterLayout.LYCORIS if found.string.startswith("lycoris_") else AdapterLayout.WEB_UI
    if found.string.startswith("base_model.model."):
        layout = AdapterLayout.PEFT
    return NotALora(method=f"LyCORIS {_LYCORIS[found[1]]}", layout=layout, example=found.string)


def misnamed_lora(keys: Collection[str]) -> MisnamedLora | None:
    """Recognise a pipeline's LoRA whose keys keep a wrapper's prefix, or mix two spellings."""
    new = [key for key in keys if _NEW_SPELLING.search(key)]
    old = list(filter(None, map(_OLD_SPELLING.search, keys)))
    factors = [*new, *(found.string for found in old)]
    wrapped = list(filter(None, map(_WRAPPED.match, factors)))
    renames = {found[0]: found[0].removesuffix(found[1]) for found in wrapped}
    # diffusers converts each component's old spelling, unless its first key has the new one.
    first = {key.partition(".")[0]: key for key in reversed(list(keys))}
    components = {name for name, key in first.items() if ".lora_A." in key}
    mixed = [found for found in old if found.string.partition(".")[0] in components]
    renames |= {f[0]: f".lora_{'A' if f[2] == 'down' else 'B'}.weight" for f in mixed}
    if not renames:
        return None
    return MisnamedLora(
        prefix=wrapped[0][1] if wrapped else None,
        old_spelling=mixed[0][1] if mixed else None,
        renames=tuple(renames.items()),
        names_collide=len({replaced(key, renames.items()) for key in keys}) < len(keys),
    )
