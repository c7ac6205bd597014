"""An adapter that was trained on another base than the model."""

import re
from collections.abc import Iterable, Iterator
from typing import TYPE_CHECKING

from checkpoint_doctor.bundles.adapters.advice import RIGHT_BASE, for_grown_vocabulary
from checkpoint_doctor.core.dtypes import Kind
from checkpoint_doctor.core.findings import Severity, Side
from checkpoint_doctor.core.layout import Dims
from checkpoint_doctor.core.text import dims_text
from checkpoint_doctor.rules.interface import Diagnosis, Rule, Subject, keys_of
from checkpoint_doctor.rules.models.adapters import on_adapters

if TYPE_CHECKING:
    from checkpoint_doctor.bundles.adapters.against_base import AdapterPlacement
    from checkpoint_doctor.bundles.adapters.contents import Adapter

_IN_A_BLOCK = re.compile(r"\.[0-9]+\.")


def _examine(subject: Subject, adapter: "Adapter") -> Iterator[Diagnosis]:
    from checkpoint_doctor.bundles.adapters.against_base import placement_in

    if subject.base is None:
        return
    placement = placement_in(subject.base, adapter)
    if adapter.config.variant is not None:
        yield from _no_layer_at_all(adapter, placement)
    elif adapter.layers():
        for check in (_unplaced, _saved_shapes, _layer_shapes, _ranks, _absent):
            yield from check(adapter, placement)


def _error(keys: Iterable[str], message: str, hint: str = RIGHT_BASE) -> Diagnosis:
    return Diagnosis(Severity.ERROR, Side.PAIR, tuple(keys), message, hint)


def _no_layer_at_all(adapter: "Adapter", placement: "AdapterPlacement") -> Iterator[Diagnosis]:
    """Whatever its kind, a tensor in a numbered block lies within one of the base's."""
    blocks = {name[: found.end()] for name in placement.base if (found := _IN_A_BLOCK.search(name))}
    named = {e.tensor: e.base_name for e in adapter.entries if _IN_A_BLOCK.search(e.base_name)}
    is_lost = not any(name.startswith(tuple(blocks)) for name in named.values())
    if named and is_lost and not placement.is_other_class:
        yield _error(keys_of(named), "The model has none of these layers, so PEFT skips them.")


def _unplaced(adapter: "Adapter", placement: "AdapterPlacement") -> Iterator[Diagnosis]:
    entries = [*(entry for entry in adapter.entries if entry.is_factor), *adapter.saved()]
    lost = [entry for entry in entries if entry.base_name not in placement.places]
    if placement.is_other_class:
        lost = [entry for entry in lost if _IN_A_BLOCK.search(entry.base_name)]
    if lost:
        message = f"The model has no {lost[0].base_name}, so PEFT skips these tensors."
        yield _error(keys_of(entry.tensor for entry in lost), message)


def _shape_in(placement: "AdapterPlacement", name: str) -> Dims | None:
    tensor = placement.base.get(placement.places.get(name, ""))
    # A quantized layer's weight is packed.
    return tensor.shape if tensor and tensor.dtype.kind is Kind.FLOAT else None


def _saved_shapes(adapter: "Adapter", placement: "AdapterPlacement") -> Iterator[Diagnosis]:
    wrong = {
        entry.tensor: shape
        for entry in adapter.saved()
        if (shape := _shape_in(placement, entry.base_name)) not in (None, entry.tensor.view.shape)
    }
    if not wrong:
        return
    tensor, shape = next(iter(wrong.items()))
    own, hint = tensor.view.shape, RIGHT_BASE
    if own and shape and own[1:] == shape[1:]:
        is_vocabulary = any(re.search("emb|wte|shared|lm_head", t.key) for t in wrong)
        step = f"Build the base with num_labels={own[0]} before loading the adapter."
        if is_vocabulary:
            step = for_grown_vocabulary(own[0])
        hint = f"{step} Or merge the two with `fix --base`."
    message = (
        f"{tensor.key} is {dims_text(own)} in the adapter and {dims_text(shape or ())} in the "
        "model. PEFT fails with a size mismatch."
    )
    yield _error(keys_of(wrong), message, hint)


def _layer_shapes(adapter: "Adapter", placement: "AdapterPlacement") -> Iterator[Diagnosis]:
    saved, wrong = {entry.base_name for entry in adapter.saved()}, []
    for name, layer in adapter.layers().items():
        own, shape = layer.shape, _shape_in(placement, f"{name}.weight")
        if own is None or shape is None or f"{name}.weight" in saved:
            continue
        owner = placement.base[placement.places[f"{name}.weight"]].owner
        is_turned = layer.is_embedding or owner.endswith("Conv1D")
        # A grouped convolution's weight has only its group's inputs.
        fits = own[::-1] == shape if is_turned else own == shape or (own[2:] and own[0] == shape[0])
        if not fits and not (adapter.config.settings.get("fan_in_fan_out") and own[::-1] == shape):
            wrong.append((name, layer, own[::-1] if is_turned else own, shape))
    if wrong:
        name, _, own, shape = wrong[0]
        message = (
            f"The adapter changes a {name} of {dims_text(own)}, and the model's is "
            f"{dims_text(shape)}. PEFT fails with a size mismatch."
        )
        yield _error(keys_of(t for _, layer, _, _ in wrong for t in layer.tensors), message)


def _ranks(adapter: "Adapter", placement: "AdapterPlacement") -> Iterator[Diagnosis]:
    """A PeftModel has layers of its own, whatever the adapter's config says."""
    wrong = [
        (entry.tensor, placement.ranks.get(placement.layer_for(entry)))
        for entry in (adapter.entries if placement.ranks else ())
        if entry.part.startswith(("lora_A", "lora_embedding_A"))
        and entry.base_name in placement.places
        and (placement.ranks.get(placement.layer_for(entry)),) != entry.tensor.view.shape[:1]
    ]
    if wrong:
        rank = wrong[0][1]
        cause = f"has rank {rank} in these layers" if rank else "does not adapt these layers"
        hint = "Build it with PeftModel.from_pretrained, which takes the adapter's own config."
        yield _error(keys_of(tensor for tensor, _ in wrong), f"The PeftModel {cause}.", hint)


def _absent(adapter: "Adapter", placement: "AdapterPlacement") -> Iterator[Diagnosis]:
    config = adapter.config
    held = {placement.places.get(entry.base_name) for entry in adapter.entries}
    if placement.is_other_class or None in held:
        return
    absent = [n for n, t in placement.base.items() if n not in held and t.tied_to not in held]
    if unsaved := [name for name in absent if config.saved_module(name)]:
        message = (
            "`modules_to_save` names these tensors of the model, and the adapter lacks them. PEFT "
            "fails with a KeyError."
        )
        yield _error(unsaved, message, "Save the adapter again from its model.")
    weights = (n for n in absent if n.endswith(".weight") and placement.base[n].shape)
    layers = (name.removesuffix(".weight") for name in weights)
    if idle := [
        n for n in layers if (n in placement.ranks if placement.ranks else config.targets(n))
    ]:
        message = (
            "These layers of the model are targets, and the adapter has no tensors for them. PEFT "
            "leaves them untrained."
        )
        yield Diagnosis(Severity.WARNING, Side.PAIR, tuple(idle), message, RIGHT_BASE)


RULE = Rule(
    "adapter-base",
    on_adapters(_examine),
    summary="An adapter does not fit the model that it is to be loaded into",
    needs_model=True,
)
