"""An adapter that does not fit the model."""

import re
from collections.abc import Iterable, Iterator, Mapping
from typing import TYPE_CHECKING, Literal

from checkpoint_doctor.core.dtypes import Kind
from checkpoint_doctor.core.facts import Facts, Reader, Words
from checkpoint_doctor.core.findings import Severity, Side
from checkpoint_doctor.core.layout import Dims
from checkpoint_doctor.core.text import dims_text
from checkpoint_doctor.matching.depth import block_of
from checkpoint_doctor.rules.interface import Diagnosis, Rule, Subject, keys_of
from checkpoint_doctor.rules.models.adapters import on_adapters

if TYPE_CHECKING:
    from checkpoint_doctor.bundles.adapters.against_base import AdapterPlacement
    from checkpoint_doctor.bundles.adapters.contents import Adapter

_RIGHT_BASE = "Check that this is the base that it was trained on (`base_model_name_or_path`)."
_OWN_CONFIG = "Load it with PeftModel.from_pretrained, which takes the adapter's own config."
_WORDS = {
    "no-layer": Words("The model has no {name}, so PEFT skips these tensors.", _RIGHT_BASE),
    "not-adapted": Words(
        "The model's adapter has no place for {name}, so PEFT skips these tensors.", _OWN_CONFIG
    ),
    "no-tensors": Words(
        "The model adapts these layers too, and the adapter has no tensors for them.", _RIGHT_BASE
    ),
    "unsaved": Words(
        "`modules_to_save` names these tensors of the model, and the adapter lacks them. PEFT "
        "fails with a KeyError.",
        "Save the adapter again from its model.",
    ),
    "rank": Words("{name} has rank {size} in the adapter and {wanted} in the model.", _OWN_CONFIG),
    "rows": Words(
        "{name} has {size} rows in the adapter and {wanted} in the model.",
        "Resize the base first: `resize_token_embeddings({size})` for an embedding, or "
        "`num_labels={size}` for a head. Or merge the two with `fix --base`.",
    ),
    "shape": Words("{name} is {size} in the adapter and {wanted} in the model.", _RIGHT_BASE),
    "wrapped-twice": Words(
        "The model is a PeftModel within a PeftModel, so the adapter's keys are not loaded.",
        "Give PeftModel.from_pretrained the plain base. To add an adapter to a PeftModel, call its "
        "load_adapter.",
    ),
}


class AdapterMisfit(Facts):
    """How an adapter and a model differ. `name` is the first layer or tensor that shows it."""

    rules = ("adapter-base",)
    told_apart_by = ("problem",)
    problem: Literal[
        "no-layer", "not-adapted", "no-tensors", "unsaved", "rank", "rows", "shape", "wrapped-twice"
    ]
    name: str = ""
    # The rank, the count of rows, or the whole shape.
    size: Dims = ()
    model_size: Dims = ()

    def words(self, reader: Reader) -> Words:
        size, wanted = (
            str(dims[0]) if self.problem in ("rank", "rows") else dims_text(dims)
            for dims in (self.size, self.model_size)
        )
        texts = _WORDS[self.problem]
        return Words(*(text.format(name=self.name, size=size, wanted=wanted) for text in texts))


def misfit(keys: Iterable[str], facts: AdapterMisfit) -> Diagnosis:
    severity = Severity.WARNING if facts.problem == "no-tensors" else Severity.ERROR
    return Diagnosis(severity, Side.PAIR, tuple(keys), facts)


def misshapen(shapes: Mapping[str, tuple[Dims, Dims]]) -> Diagnosis:
    """`shapes` are the adapter's and the model's, by key."""
    found = [_difference(key, *pair) for key, pair in shapes.items()]
    # A base of another width has other rows too.
    return misfit(shapes, next((f for f in found if f.problem == "shape"), found[0]))


def _difference(key: str, held: Dims, wanted: Dims) -> AdapterMisfit:
    axes = [axis for axis, (a, b) in enumerate(zip(held, wanted, strict=False)) if a != b]
    factor = re.search(r"\.lora_(?:embedding_)?([AB])\b", key)
    if axes != [1 if factor and factor[1] == "B" else 0]:
        return AdapterMisfit(problem="shape", name=key, size=held, model_size=wanted)
    return AdapterMisfit(
        problem="rank" if factor else "rows",
        name=key,
        size=(held[axes[0]],),
        model_size=(wanted[axes[0]],),
    )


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


def _no_layer_at_all(adapter: "Adapter", placement: "AdapterPlacement") -> Iterator[Diagnosis]:
    """Whatever its kind, a tensor in a numbered block lies within one of the base's."""
    blocks = set(map(block_of, placement.base))
    named = {e.tensor: e.base_name for e in adapter.entries if block_of(e.base_name)}
    is_lost = blocks.isdisjoint(map(block_of, named.values()))
    if named and is_lost and not placement.is_other_class:
        yield misfit(keys_of(named), AdapterMisfit(problem="no-layer", name=min(named.values())))


def _unplaced(adapter: "Adapter", placement: "AdapterPlacement") -> Iterator[Diagnosis]:
    entries = [*(entry for entry in adapter.entries if entry.is_factor), *adapter.saved()]
    lost = [entry for entry in entries if entry.base_name not in placement.places]
    if placement.is_other_class:
        lost = [entry for entry in lost if block_of(entry.base_name)]
    if lost:
        facts = AdapterMisfit(problem="no-layer", name=lost[0].base_name)
        yield misfit(keys_of(entry.tensor for entry in lost), facts)


def _shape_in(placement: "AdapterPlacement", name: str) -> Dims | None:
    tensor = placement.base.get(placement.places.get(name, ""))
    # A quantized layer's weight is packed.
    return tensor.shape if tensor and tensor.dtype.kind is Kind.FLOAT else None


def _saved_shapes(adapter: "Adapter", placement: "AdapterPlacement") -> Iterator[Diagnosis]:
    wrong = {
        entry.tensor.key: (entry.tensor.view.shape, shape or ())
        for entry in adapter.saved()
        if (shape := _shape_in(placement, entry.base_name)) not in (None, entry.tensor.view.shape)
    }
    if wrong:
        yield misshapen(wrong)


def _layer_shapes(adapter: "Adapter", placement: "AdapterPlacement") -> Iterator[Diagnosis]:
    saved, wrong = {entry.base_name for entry in adapter.saved()}, []
    for name, layer in adapter.layers().items():
        held, wanted = layer.shape, _shape_in(placement, f"{name}.weight")
        if held is None or wanted is None or f"{name}.weight" in saved:
            continue
        owner = placement.base[placement.places[f"{name}.weight"]].owner
        is_turned = layer.is_embedding or owner.endswith("Conv1D")
        # A grouped convolution's weight has only its group's inputs.
        fits = (
            held[::-1] == wanted
            if is_turned
            else held == wanted or (held[2:] and held[0] == wanted[0])
        )
        if not fits and not (
            adapter.config.settings.get("fan_in_fan_out") and held[::-1] == wanted
        ):
            wrong.append((name, layer, held[::-1] if is_turned else held, wanted))
    if wrong:
        name, _, held, wanted = wrong[0]
        facts = AdapterMisfit(problem="shape", name=name, size=held, model_size=wanted)
        yield misfit(keys_of(t for _, layer, _, _ in wrong for t in layer.tensors), facts)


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
        first, rank = wrong[0]
        facts = AdapterMisfit(problem="not-adapted", name=first.key)
        if rank:
            facts = facts.replace(
                problem="rank", size=first.view.shape[:1] or (0,), model_size=(rank,)
            )
        yield misfit(keys_of(tensor for tensor, _ in wrong), facts)


def _absent(adapter: "Adapter", placement: "AdapterPlacement") -> Iterator[Diagnosis]:
    config = adapter.config
    held = {placement.places.get(entry.base_name) for entry in adapter.entries}
    if placement.is_other_class or None in held:
        return
    absent = [n for n, t in placement.base.items() if n not in held and t.tied_to not in held]
    if unsaved := [name for name in absent if config.saved_module(name)]:
        yield misfit(unsaved, AdapterMisfit(problem="unsaved", name=unsaved[0]))
    weights = (n for n in absent if n.endswith(".weight") and placement.base[n].shape)
    layers = (name.removesuffix(".weight") for name in weights)
    if idle := [
        n for n in layers if (n in placement.ranks if placement.ranks else config.targets(n))
    ]:
        yield misfit(idle, AdapterMisfit(problem="no-tensors", name=idle[0]))


RULE = Rule(
    "adapter-base",
    on_adapters(_examine),
    summary="An adapter does not fit the model that it is to be loaded into",
    needs_model=True,
)
