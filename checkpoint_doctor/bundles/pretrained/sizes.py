"""Compares the sizes in a config with the weights, and finds the fields that are to blame."""

import re
from collections.abc import Iterator, Mapping
from math import prod
from typing import Any, NamedTuple

from checkpoint_doctor.bundles.pretrained.families import FAMILY_OF, ModelFamily
from checkpoint_doctor.bundles.pretrained.models import Pretrained, models_in
from checkpoint_doctor.core.dtypes import Kind
from checkpoint_doctor.core.index import Checkpoint, Tensor

_CLASSIFIES = ("ForSequenceClassification", "ForTokenClassification", "ForImageClassification")
CLASSIFIERS = ("classifier.weight", "classifier.out_proj.weight", "score.weight")
_MULTIMODAL_TEXT = re.compile(r"(model\.)?language_model\.")


class Section(NamedTuple):
    """A config of a known architecture, with its tensors."""

    # Comes before a field's name: `text_config.` in a multimodal model.
    prefix: str
    settings: Mapping[str, Any]
    family: ModelFamily
    tensors: dict[str, Tensor]


class Conflict(NamedTuple):
    # A product of several, where the weights cannot tell them apart.
    field: str
    stated: int
    found: int
    tensors: tuple[Tensor, ...]
    # Whether setting the field to what was found settles every tensor that depends on it.
    settles: bool


class _Axis(NamedTuple):
    tensor: Tensor
    size: int
    factors: tuple[str, ...]


def known_section(model: Pretrained) -> Section | None:
    """With `auto_map`, the repository's own code decides what the fields mean."""
    settings, text = model.settings, model.settings.get("text_config")
    if "auto_map" in settings:
        return None
    if family := FAMILY_OF.get(str(settings.get("model_type"))):
        return Section("", settings, family, model.tensors)
    if isinstance(text, dict) and (family := FAMILY_OF.get(str(text.get("model_type")))):
        tensors = {name: t for name, t in model.tensors.items() if _MULTIMODAL_TEXT.match(name)}
        return Section("text_config.", text, family, tensors) if tensors else None
    return None


def uncompared_configs(checkpoint: Checkpoint) -> list[str]:
    return [model.config.name for model in models_in(checkpoint) if known_section(model) is None]


def size_conflicts(model: Pretrained, section: Section) -> list[Conflict]:
    sizes = {name: size for name, size in section.settings.items() if type(size) is int}
    axes, conflicts = list(_axes(model, section)), list[Conflict]()
    while wrong := [axis for axis in axes if _expected(axis, sizes) not in (None, axis.size)]:
        first = min(wrong, key=lambda axis: len(axis.factors))
        fields = [name for name in first.factors if not name.isdecimal()]
        stated = _expected(first, sizes) or 0
        solutions = {
            name: first.size * sizes[name] // stated
            for name in fields
            if stated and first.size and first.size * sizes[name] % stated == 0
        }
        settling = [n for n, size in solutions.items() if _settles(n, axes, sizes | {n: size})]
        # The field that explains the most tensors is the likeliest to be wrong.
        reach = {name: sum(name in axis.factors for axis in wrong) for name in settling}
        settling = [name for name in settling if reach[name] == max(reach.values())]
        if len(settling) == 1:
            (name,) = settling
            tensors = _tensors(axis for axis in wrong if name in axis.factors)
            conflicts.append(Conflict(name, sizes[name], solutions[name], tensors, True))
            sizes[name] = solutions[name]
        else:
            tensors = _tensors(axis for axis in wrong if axis.factors == first.factors)
            conflicts.append(
                Conflict(" times ".join(first.factors), stated, first.size, tensors, False)
            )
            sizes = {name: size for name, size in sizes.items() if name not in fields}
    return conflicts + list(_uneven_heads(axes, sizes) if not conflicts else ())


def _uneven_heads(axes: list[_Axis], sizes: Mapping[str, int]) -> Iterator[Conflict]:
    """Without `head_dim`, only the ratio of query heads to key heads shows in the weights."""
    fields = ("num_attention_heads", "num_key_value_heads")
    queries, keys = (next((a for a in axes if field in a.factors), None) for field in fields)
    heads, groups = (sizes.get(field) for field in fields)
    if queries and keys and heads and groups and queries.size * groups != keys.size * heads:
        found = round(keys.size * heads / max(queries.size, 1))
        yield Conflict(fields[1], groups, found, (queries.tensor, keys.tensor), False)


def _tensors(axes: Iterator[_Axis]) -> tuple[Tensor, ...]:
    return tuple(dict.fromkeys(axis.tensor for axis in axes))


def _axes(model: Pretrained, section: Section) -> Iterator[_Axis]:
    # A quantizer packs the weights of linear layers into shapes of its own.
    is_packed = bool(model.settings.get("quantization_config"))
    shapes, endings = section.family.shapes, tuple(f".{end}" for end in section.family.shapes)
    for name, tensor in section.tensors.items():
        view, dotted = tensor.view, f".{name}"
        if not dotted.endswith(endings) or view.dtype.kind is not Kind.FLOAT:
            continue
        axes = next(axes for ending, axes in shapes.items() if dotted.endswith(f".{ending}"))
        if len(axes) == len(view.shape) and not (is_packed and 1 in view.shape):
            for product, size in zip(axes, view.shape, strict=True):
                yield _Axis(tensor, size, tuple(product.split("*")))


def _expected(axis: _Axis, sizes: Mapping[str, int]) -> int | None:
    """A field that the config leaves out has a default that only the library knows."""
    if not all(name.isdecimal() or name in sizes for name in axis.factors):
        return None
    return prod(int(name) if name.isdecimal() else sizes[name] for name in axis.factors)


def _settles(field: str, axes: list[_Axis], sizes: Mapping[str, int]) -> bool:
    return all(
        _expected(axis, sizes) in (None, axis.size) for axis in axes if field in axis.factors
    )


def blocks_of(section: Section) -> dict[int, list[Tensor]]:
    pattern = re.compile(rf"(?:^|\.){re.escape(section.family.stack)}\.([0-9]{{1,6}})\.")
    blocks: dict[int, list[Tensor]] = {}
    for name, tensor in section.tensors.items():
        if found := pattern.search(name):
            blocks.setdefault(int(found[1]), []).append(tensor)
    return blocks


def label_conflict(model: Pretrained) -> Conflict | None:
    settings, labels = model.settings, model.settings.get("id2label")
    heads = [model.tensors[name] for name in CLASSIFIERS if name in model.tensors]
    if len(heads) != 1 or not model.architecture.endswith(_CLASSIFIES):
        return None
    stated, view = stated_labels(settings), heads[0].view
    if type(stated) is not int or len(view.shape) != 2 or view.shape[0] == stated:
        return None
    if settings.get("quantization_config"):
        return None
    field = "num_labels" if "num_labels" in settings else "id2label"
    return Conflict(field, stated, view.shape[0], tuple(heads), labels is None)


def stated_labels(settings: Mapping[str, Any]) -> Any:
    """Two labels are the default, and are not written."""
    labels = settings.get("id2label")
    return settings.get("num_labels", len(labels) if isinstance(labels, dict) else 2)


def numbered_labels(count: int) -> dict[str, object]:
    """Return the fields that transformers writes for classes without names."""
    names = {str(number): f"LABEL_{number}" for number in range(count)}
    return {"id2label": names, "label2id": {name: int(n) for n, name in names.items()}}
