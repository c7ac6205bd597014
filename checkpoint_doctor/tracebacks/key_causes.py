"""Causes that the names of missing and unexpected keys are enough to tell."""

import re
from collections.abc import Callable

from checkpoint_doctor.core.dtypes import DTYPES
from checkpoint_doctor.core.model import ModelIndex, ModelTensor
from checkpoint_doctor.core.text import count_text, list_text
from checkpoint_doctor.matching.adapter_kinds import other_kind
from checkpoint_doctor.matching.conventions.leftovers import BOOKKEEPING
from checkpoint_doctor.matching.conventions.lora import ADAPTER_KEYS
from checkpoint_doctor.matching.conventions.ungathered import FLAT_PARAMETERS
from checkpoint_doctor.matching.known_names import WEIGHT_ENTRIES, WRAPPERS
from checkpoint_doctor.matching.names import match_names, unwrapped
from checkpoint_doctor.tracebacks.answer import FIX, INSPECT, RUN, Answer, Fault
from checkpoint_doctor.tracebacks.differences import Differences
from checkpoint_doctor.tracebacks.structure_causes import BLOCKS

_TRAINING = re.compile(r"epoch|optim|scheduler|global_step|^iter|^args$|^config$|^meta$|^best_")
_WEIGHTS = re.compile(r"model|state_?dict|^net|^params|ema$|^generator$")
_QUANTIZED = re.compile(
    r"\.(qweight|qzeros|SCB|absmax|quant_map|weight_scale(_inv)?|scale_weight|_packed_params)$"
)
_PARAMETRIZED = {
    "weight norm": re.compile(r"(^|\.)(weight_g|parametrizations\.weight\.original0)$"),
    "spectral norm": re.compile(r"(^|\.)(weight_u|parametrizations\.weight\.0\._u)$"),
    "pruning masks": re.compile(r"(^|\.)weight_mask$"),
}
_COMPUTED = re.compile(
    r"(^|\.)(position_ids|inv_freq|masked_bias|num_batches_tracked|relative_position_index"
    r"|attn_mask)$|\.h\.\d+\.(attn|attention)\.bias$|^h\.\d+\.attn\.bias$"
)


def _training_dict(found: Differences) -> Answer | None:
    entries = found.unexpected
    if not entries or found.misfits or any("." in entry for entry in entries):
        return None
    if set(entries) == {"state", "param_groups"}:
        cure = "Give this to `optimizer.load_state_dict`, and look for the weights elsewhere."
        return Answer("The model was given an optimizer's state.", Fault.LOADING, cure)
    known = [entry for entry in WEIGHT_ENTRIES if entry in entries]
    likely = known[:1] or list(filter(_WEIGHTS.search, entries))
    has_extras = any(map(_TRAINING.search, entries))
    if not (has_extras or (likely and found.missing)) or not (likely or found.missing):
        return None
    cause = f"The model was given a whole training checkpoint ({list_text(entries)}), not weights."
    likely = [entry for entry in likely if not _TRAINING.search(entry)]
    cause += " Whether the weights in it are this model's, the error does not show."
    if len(likely) != 1:
        cure = "Pass only the entry that holds this model's weights."
        return Answer(cause, Fault.LOADING, cure, ("nested-weights",), INSPECT)
    cure = f'Pass the entry with the weights: `model.load_state_dict(checkpoint["{likely[0]}"])`.'
    return Answer(cause, Fault.LOADING, cure, ("nested-weights",), RUN)


def _ungathered(found: Differences) -> Answer | None:
    empty = [m for m in found.misfits if m.in_file == (0,) and len(m.in_model) > 1]
    flat = [
        m
        for m in found.misfits
        if len(m.in_file) == 1 < len(m.in_model) and m.in_file[0] > max(m.in_model)
    ]
    # One flat tensor may as well be packed by a quantizer, or be another layer's.
    if flat and not empty and not any(map(FLAT_PARAMETERS.has, found.unexpected)):
        cause = (
            f"The file's {flat[0].name} is flat. It may be a piece saved under FSDP without "
            "gathering, be packed by a quantizer, or belong to another kind of layer."
        )
        return Answer(cause, None, rules=("ungathered-shards",), command=RUN)
    if empty or any(map(FLAT_PARAMETERS.has, found.unexpected)):
        return Answer(
            f"The file holds {'empty' if empty else 'flat'} pieces in place of weights: it was "
            "saved under ZeRO-3 or FSDP without gathering them from all ranks.",
            Fault.SAVING,
            "Gather the run's own folder of shards with `ckpt-doctor fix --in FOLDER --out "
            "whole.pt`. Without one, train again, and save with `engine.save_16bit_model`, "
            "`trainer.save_model` or `accelerator.get_state_dict`.",
            ("ungathered-shards",),
        )
    if any(m.in_model == (0,) and m.name.endswith("weight") for m in found.misfits):
        return Answer(
            "The model's parameters are empty, as they are once ZeRO-3 or FSDP has sharded them.",
            Fault.LOADING,
            "Load the weights before the model is sharded, or with the engine's own loader.",
        )
    return None


def _one_side(found: Differences, has: Callable[[str], object]) -> tuple[str, bool] | None:
    """Return such a key and whether it is the file's, if only one side has any."""
    ours, theirs = (next(filter(has, keys), "") for keys in (found.unexpected, found.missing))
    return (ours or theirs, bool(ours)) if bool(ours) != bool(theirs) else None


def _quantized(found: Differences) -> Answer | None:
    if not (side := _one_side(found, _QUANTIZED.search)):
        return None
    if side[1]:
        return Answer(
            f"The file's weights are quantized ({side[0]}), and the model's are not.",
            Fault.PAIRING,
            "Load it with the library that quantized it, or get the unquantized file. "
            "strict=False would drop the scales and give wrong weights.",
            ("ignored-scales",),
        )
    cause = f"The model is quantized ({side[0]}), and the file is not, or not in this way."
    return Answer(cause, Fault.PAIRING, "Load the weights first, and quantize afterwards.")


def _adapter(found: Differences) -> Answer | None:
    if kind := other_kind(found.unexpected):
        return Answer(kind.message, Fault.LOADING, kind.hint, ("adapter-kind",), INSPECT)
    ours, theirs = (list(filter(ADAPTER_KEYS.has, k)) for k in (found.unexpected, found.missing))
    if ours and not theirs and not found.missing:
        cause = f"The file has LoRA weights that the model has no place for, such as {ours[0]}."
        cause += " The keys may have another prefix or spelling, or the model other targets."
        cure = "Give the model the adapter's own config: the same base and target_modules."
        return Answer(cause, None, cure, ("unmerged-adapter",), RUN)
    if ours and not theirs:
        is_whole = any(".base_layer." in name for name in found.unexpected)
        return Answer(
            "The file was saved with a LoRA adapter, and the model has none.",
            Fault.PAIRING,
            "Wrap the model by `get_peft_model` with the config of the training, load, and then "
            "call `merge_and_unload()`."
            if is_whole
            else "Load the base weights, and the adapter on top: `PeftModel.from_pretrained(model, "
            "folder)`, or `load_lora_weights` in diffusers.",
            ("unmerged-adapter",),
        )
    if theirs and not ours and any(".base_layer." in name for name in found.missing):
        cause = "The model is wrapped by PEFT, and the file holds plain weights."
        return Answer(cause, Fault.LOADING, "Load the file before `get_peft_model` is called.")
    if {name.replace(".default.", ".") for name in theirs} & set(ours):
        return Answer(
            "The file is a PEFT adapter, whose keys leave out the adapter's name (`.default`).",
            Fault.LOADING,
            "Use `peft.set_peft_model_state_dict(model, state)` in place of load_state_dict.",
        )
    by_layer = {_within_stack(name): name for name in theirs}
    if ours and by_layer.keys() == set(map(_within_stack, ours)) and ".default." not in ours[0]:
        return Answer(
            "The adapter was trained on another class of model, or inside a wrapper: its "
            f"{ours[0]} is the model's {by_layer[_within_stack(ours[0])]}.",
            Fault.PAIRING,
            "Load the base with the class that the training used, and then the adapter.",
            ("adapter-keys",),
        )
    return None


def _within_stack(name: str) -> str:
    block = BLOCKS[0].fullmatch(name := name.replace(".default.", "."))
    return f"{block[2]}.{block[3]}" if block else name


def _renamed(found: Differences) -> Answer | None:
    wanted = {name: ModelTensor(name, DTYPES["float32"], None, None) for name in found.missing}
    matches = match_names(dict.fromkeys(found.unexpected, ()), ModelIndex("", wanted))
    pairs = {old: match for old, match in matches.items() if match.name in wanted}
    if not pairs or 2 * len(pairs) < min(len(wanted), len(found.unexpected)):
        return _wrapped(found)
    old, (new, spelling) = next(iter(pairs.items()))
    strip = old.removesuffix(new) if old.endswith(f".{new}") else ""
    command, cure = RUN, "Rename the keys. strict=False would only skip them."
    if spelling:
        cause = spelling.cause
    elif strip and all(name == strip + match.name for name, match in pairs.items()):
        cause = f"The file's keys have the prefix {_prefix_text(strip)}, which the model's lack"
        cure = _strip_cure(strip)
        # The rename is proved only if it leaves nothing over.
        if len(found.keys) == 2 * len(pairs) and not (found.misfits or found.is_elided):
            command = f"{FIX} --rename {strip}="
    elif new.endswith(f".{old}"):
        cause = f"The model's keys have the prefix {_prefix_text(new.removesuffix(old))}, which "
        cause += "the file's lack"
    else:
        cause = "File and model were wrapped differently"
    cause += f": the file's {old} is the model's {new}."
    if (rest := len(found.keys) - 2 * len(pairs) + len(found.misfits)) and not found.is_elided:
        cause += f" That leaves {count_text(rest, 'key')} unexplained."
    return Answer(cause, Fault.PAIRING, cure, ("renamed-keys",), command)


def _wrapped(found: Differences) -> Answer | None:
    """A known wrapper tells by itself, where the two lists do not show the same keys."""
    if found.missing and found.unexpected and not found.is_elided:
        return None
    for ours, theirs in ((found.unexpected, found.missing), (found.missing, found.unexpected)):
        heads = {name.partition(".")[0] for name in ours}
        if len(heads) != 1 or not heads <= WRAPPERS.keys():
            continue
        prefix = f"{heads.pop()}."
        if not theirs or any(unwrapped(name) != name for name in theirs):
            continue
        is_file = ours is found.unexpected
        cure = _strip_cure(prefix) if is_file else "Load before wrapping the model."
        cause = f"Only the {'file' if is_file else 'model'}'s keys have the prefix "
        cause += f"{_prefix_text(prefix)}."
        return Answer(cause, Fault.PAIRING, cure, ("renamed-keys",), RUN)
    return None


def _prefix_text(prefix: str) -> str:
    makers = [WRAPPERS[part] for part in prefix.split(".") if part in WRAPPERS]
    return f"`{prefix}`" + (f" (from {list_text(makers)})" if makers else "")


def _strip_cure(prefix: str) -> str:
    code = f'{{k.removeprefix("{prefix}"): v for k, v in state.items()}}'
    return f"Load `{code}`. strict=False would only skip these keys."


def _parametrized(found: Differences) -> Answer | None:
    for kind, pattern in _PARAMETRIZED.items():
        if side := _one_side(found, pattern.search):
            plain = pattern.sub(r"\1weight", side[0])
            if plain in (found.missing if side[1] else found.unexpected):
                has, lacks = ("file", "model") if side[1] else ("model", "file")
                cause = f"The {has} has {kind} ({side[0]}), and the {lacks} has plain weights."
                cure = f"Load while the model has {kind} just as the saved one had, or convert."
                rules = ("other-parametrization",)
                return Answer(cause, Fault.PAIRING, cure, rules, RUN)
    return None


def _buffers(found: Differences) -> Answer | None:
    if not found.keys or found.misfits or found.is_elided:
        return None
    cure = "No trained value is among these keys, so strict=False is safe for this file."
    rules = ("unexpected-key",) if found.unexpected else ("missing-key",)
    if all(map(_COMPUTED.search, found.keys)):
        return Answer(
            f"Only buffers that the model computes itself differ ({found.keys[0]}). One version "
            "of the model's library saves them, and another does not.",
            Fault.ENVIRONMENT,
            cure,
            rules,
        )
    tools = [BOOKKEEPING.row_for(name) for name in found.keys]
    if all(tools) and tools[0]:
        cause = f"These buffers were left behind by {tools[0].source}."
        return Answer(cause, Fault.SAVING if found.unexpected else Fault.LOADING, cure, rules)
    return None


# The surest first.
KEY_CAUSES: tuple[Callable[[Differences], Answer | None], ...] = (
    _training_dict,
    _ungathered,
    _quantized,
    _adapter,
    _parametrized,
    _renamed,
    _buffers,
)
