"""Says which quantity changed, from the shapes in an error."""

import re
from dataclasses import replace
from fractions import Fraction
from typing import NamedTuple

from checkpoint_doctor.core.keys import layer_path
from checkpoint_doctor.core.layout import squeezed
from checkpoint_doctor.core.text import dims_text
from checkpoint_doctor.matching.conventions.lora import ADAPTER_KEYS
from checkpoint_doctor.matching.known_names import EMBEDDINGS, HEADS, POSITION_TABLES
from checkpoint_doctor.tracebacks.answer import RUN, Answer, Fault
from checkpoint_doctor.tracebacks.differences import Differences, Misfit

_RULES = ("shape-mismatch",)
_TOKENS = re.compile(r"word|tok(?!en_type)|wte|shared|lm_head|vocab|(^|\.)embed(ding)?s?\.weight")
_OUTPUT = re.compile(r"^(\w+\.)?(fc|score|last_linear)\.$|cls_score|bbox_pred|class_embed")
_FIRST = re.compile(r"(?<!\d)[01]\.\w+$|input|proj|qkv")
_STEM = re.compile(r"(^|\.)(conv_in|conv_stem|patch_embed\.proj)\.weight$|^conv1\.weight$")
_DOWN = re.compile(r"lora[._](A|down|embedding_A)")


class _Change(NamedTuple):
    name: str
    axis: int
    in_file: int
    in_model: int


def shape_cause(found: Differences) -> Answer | None:
    misfits = found.misfits
    if not misfits:
        return None
    if not found.keys and (answer := _layout(misfits)):
        return answer
    if any(len(m.in_file) != len(m.in_model) or 0 in m.in_file + m.in_model for m in misfits):
        return None
    changes = [
        _Change(m.name, axis, *sizes)
        for m in misfits
        for axis, sizes in enumerate(zip(m.in_file, m.in_model, strict=True))
        if sizes[0] != sizes[1]
    ]
    if all(ADAPTER_KEYS.has(m.name) for m in misfits):
        return _adapter(changes)
    answer = None if found.keys else _one_quantity(found, changes) or _both_ends(found, changes)
    return answer or _variant(found, changes)


def _both_ends(found: Differences, changes: list[_Change]) -> Answer | None:
    """A model for another data set has other inputs and other classes, and is otherwise equal."""
    heads = [change for change in changes if _is_head(change.name) and change.axis == 0]
    rest = [change for change in changes if change not in heads]
    if not heads or len(rest) != 1 or rest[0].axis != 1 or _is_head(rest[0].name):
        return None
    first, last = (
        _one_quantity(replace(found, misfits=tuple(m for m in found.misfits if m.name in names)), c)
        for c in (rest, heads)
        for names in [{change.name for change in c}]
    )
    if first is None or last is None:
        return None
    return replace(first, cause=f"{first.cause} {last.cause}", cure=f"{first.cure} {last.cure}")


def _both(misfit: Misfit) -> str:
    return (
        f"{misfit.name} is {dims_text(misfit.in_file)} in the file and "
        f"{dims_text(misfit.in_model)} in the model"
    )


def _differs(quantity: str, change: _Change, cure: str) -> Answer:
    cause = (
        f"The {quantity} differs: {change.in_file} in the file, {change.in_model} in the model "
        f"({change.name})."
    )
    return Answer(cause, Fault.PAIRING, cure, _RULES)


def _layout(misfits: tuple[Misfit, ...]) -> Answer | None:
    if all(squeezed(m.in_file) == squeezed(m.in_model) for m in misfits):
        cause = f"The shapes differ only in axes of size 1: {_both(misfits[0])}."
        return Answer(cause, Fault.PAIRING, "Reshape them.", _RULES, RUN)
    if all(len(m.in_file) == 2 and m.in_file == m.in_model[::-1] for m in misfits):
        return Answer(
            f"{_both(misfits[0])}. The matrices may be transposed, as between Conv1D or Keras and "
            "nn.Linear, or the model was built with two sizes exchanged.",
            None,
            "If the layers' kinds differ, transpose them with `.t()`. Square matrices of such "
            "layers raise no error, and need it too.",
            _RULES,
            RUN,
        )
    return None


def _adapter(changes: list[_Change]) -> Answer:
    others = [c for c in changes if c.axis != (0 if _DOWN.search(c.name) else 1)]
    if not others:
        cure = f"Set r={changes[0].in_file} in the LoraConfig, with the lora_alpha of the training."
        return _differs("adapter's rank", changes[0], cure)
    name, _, in_file, in_model = others[0]
    return Answer(
        f"The adapter was trained on another base model: {name} is for a layer of size {in_file}, "
        f"and the model's has {in_model}.",
        Fault.PAIRING,
        "Load the base model that the adapter names: base_model_name_or_path in "
        "adapter_config.json, or its model card.",
        ("adapter-base",),
    )


def _is_head(name: str) -> bool:
    parts = [part for part in name.split(".")[:-1] if not part.isdecimal()]
    return HEADS.has("".join(parts[-1:])) or bool(_OUTPUT.search(layer_path(name)))


def _one_quantity(found: Differences, changes: list[_Change]) -> Answer | None:
    first, misfits = min(changes, key=lambda change: change.in_file), found.misfits
    size, axes = first.in_file, {change.axis for change in changes}
    sizes = {(change.in_file, change.in_model) for change in changes}
    # A pasted line or two may be the start of many, in which every layer changed.
    is_whole = found.has_start and not found.is_elided
    if len(sizes) == 1 and all(
        POSITION_TABLES.has(c.name) and c.axis == len(m.in_file) - 2
        for c, m in zip(changes, misfits, strict=False)
    ):
        cure = "Build the model for the image size or the sequence length of the training."
        return _differs("number of positions", first, cure)
    tables = [m.name for m in misfits if len(m.in_file) == 2 and EMBEDDINGS.has(m.name)]
    if axes == {0} and len(sizes) == 1:
        if any(_TOKENS.search(m.name) and len(m.in_file) == 2 for m in misfits):
            cure = (
                f"Use the tokenizer of the training, and give the model {size} rows before "
                f"loading: `vocab_size={size}` in its config, or, before an adapter is loaded, "
                f"`model.resize_token_embeddings({size})`."
            )
            return _differs("vocabulary size", first, cure)
        if {c.name.split(".")[-2:][0] for c in changes} == {"k_proj", "v_proj"}:
            cure = "Build the model with the num_key_value_heads of the training."
            return _differs("size of attention's keys and values", first, cure)
        if tables:
            cure = f"Build the table with {size} rows, and with the ids of the training."
            return _differs("number of rows in an embedding", first, cure)
    # If the outputs of an inner layer had changed, so would the inputs of the next.
    is_last = is_whole and len(misfits) == 2 and len({layer_path(c.name) for c in changes}) == 1
    # The paste may also end after a model's first layer.
    is_last = is_last and len(misfits[0].in_file) == 2 and not _FIRST.search(first.name)
    has_matrix = any(len(m.in_file) > 1 for m in misfits)
    if axes == {0} and has_matrix and (is_last or all(_is_head(c.name) for c in changes)):
        return _differs(
            "number of classes (outputs)",
            first,
            f"To use the trained head, build the model with {size} outputs. To fine-tune for "
            f"{first.in_model}, delete these keys from the state dict and pass strict=False; "
            "with from_pretrained, pass ignore_mismatched_sizes=True.",
        )
    # diffusers and accelerate stop at the first misfit, so only its name can tell there.
    is_first = is_whole or bool(_STEM.search(first.name))
    if (
        axes == {1}
        and len(misfits) == 1
        and is_first
        and not tables
        and first.name.endswith("weight")
    ):
        if len(misfits[0].in_file) > 2:
            cure = f"Build that layer with {size} input channels, as it was trained."
            return _differs("number of input channels", first, cure)
        cure = f"Build the model for inputs of the training's size, so that this layer gets {size}."
        return _differs("number of input features", first, cure)
    if min(axes) >= 2 and all(change.name.endswith("weight") for change in changes):
        return _differs("kernel size", first, f"Build the model with a kernel of {size}.")
    return None


def _variant(found: Differences, changes: list[_Change]) -> Answer | None:
    outputs, inputs = ({c[2:] for c in changes if c.axis == axis} for axis in (0, 1))
    if not outputs & inputs or len({layer_path(change.name) for change in changes}) < 2:
        return None
    cure = "Build the model with the config of the training, or get the file of this variant."
    if not found.keys and len({Fraction(c.in_file, c.in_model) for c in changes}) == 1:
        width = min(outputs & inputs)
        return _differs("width", next(c for c in changes if c[2:] == width), cure)
    # Where names differ too, a layer may have moved into another's place.
    if found.missing and found.unexpected:
        return None
    cause = (
        f"The file is of another size or variant of the model: {_both(found.misfits[0])}, and "
        "other layers differ too."
    )
    return Answer(cause, Fault.PAIRING, cure, _RULES)
