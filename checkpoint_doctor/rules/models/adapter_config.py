"""An adapter_config.json that describes other tensors than those beside it."""

from collections.abc import Iterator
from dataclasses import replace
from typing import TYPE_CHECKING, Literal

from checkpoint_doctor.core.facts import Facts, Reader, Words
from checkpoint_doctor.core.findings import Severity, Side
from checkpoint_doctor.core.steps import configure, guess
from checkpoint_doctor.core.text import list_text
from checkpoint_doctor.rules.interface import Diagnosis, Rule, Subject, keys_of
from checkpoint_doctor.rules.models.adapters import on_adapters

if TYPE_CHECKING:
    from checkpoint_doctor.bundles.adapters.contents import AdaptedLayer, Adapter

_FILE = "adapter_config.json"
_MESSAGES = {
    "absent": "The folder has no {file}, without which PEFT cannot load the adapter.",
    "invalid": "{file} cannot be used: {error}.",
    "unpaired": "These layers lack a lora_A or a lora_B, or have two of different ranks. PEFT "
    "fails, or leaves the absent one untrained.",
    "rank": "{fields} in {file} gives rank {stated}, where the tensors have {held}. PEFT fails "
    "with a size mismatch.",
    "not-set": "{file} does not set {fields}, so PEFT skips the tensors for that in silence.",
    "set": "{file} sets {fields}, but the adapter has no tensors for that.",
    "not-targeted": "These layers are left out by {fields} in {file}, so PEFT skips their tensors "
    "in silence.",
}


class AdapterConfigDiffers(Facts):
    """How adapter_config.json, in the fields `settings`, disagrees with the tensors beside it."""

    rules = ("adapter-config",)
    told_apart_by = ("problem",)
    problem: Literal["absent", "invalid", "unpaired", "rank", "not-set", "set", "not-targeted"]
    settings: tuple[str, ...] = ()
    stated_rank: int | None = None
    rank: int | None = None
    error: str = ""
    # The fields that `fix --unsafe` would correct.
    correctable: tuple[str, ...] = ()

    def words(self, reader: Reader) -> Words:
        message = _MESSAGES[self.problem].format(
            file=_FILE,
            fields=list_text(f"`{name}`" for name in self.settings),
            stated=self.stated_rank,
            held=self.rank,
            error=self.error,
        )
        if self.problem == "unpaired":
            return Words(message, "Save the adapter again from its model.")
        hint = "Restore the config that was saved with these tensors."
        if self.correctable and reader is Reader.FILE:
            names = list_text(self.correctable)
            hint += f" `fix --unsafe` corrects {names}; no tensor can confirm lora_alpha."
        return Words(message, hint)


def _examine(subject: Subject, adapter: "Adapter") -> Iterator[Diagnosis]:
    from checkpoint_doctor.bundles.adapters.config import ConfigError
    from checkpoint_doctor.bundles.pretrained.models import is_readable

    assert subject.checkpoint.bundle is not None
    if (part := subject.checkpoint.bundle.part(_FILE)) is None:
        yield _error(AdapterConfigDiffers(problem="absent"))
        return
    try:
        if is_readable(part):
            adapter.config.validate()
        if adapter.config.variant is None:
            layers = _in_the_base(subject, adapter).layers().items()
            held = {n: layer for n, layer in layers if all(t.view.numel for t in layer.tensors)}
            for check in (_pairs, _ranks, _options, _targets):
                yield from check(adapter, held)
    except ConfigError as error:
        yield _error(AdapterConfigDiffers(problem="invalid", error=str(error)))


def _in_the_base(subject: Subject, adapter: "Adapter") -> "Adapter":
    """The config's patterns are matched against the base's names, whatever prefix the keys have."""
    if subject.base is None:
        return adapter
    from checkpoint_doctor.bundles.adapters.against_base import placement_in

    placement = placement_in(subject.base, adapter)
    moved = (entry._replace(layer=placement.layer_for(entry)) for entry in adapter.entries)
    return adapter if placement.is_other_class else replace(adapter, entries=tuple(moved))


def _error(
    facts: AdapterConfigDiffers,
    layers: "list[AdaptedLayer] | None" = None,
    fields: dict[str, object] | None = None,
) -> Diagnosis:
    """A config that is wrong in one field may be another run's, so a correction is a guess."""
    keys = keys_of(tensor for layer in layers or () for tensor in layer.tensors)
    if not fields:
        return Diagnosis(Severity.ERROR, Side.FILE, keys, facts)
    repair = guess(f"corrected {list_text(fields)} in {_FILE}", [configure(_FILE, fields)])
    facts = facts.replace(correctable=tuple(fields))
    return Diagnosis(Severity.ERROR, Side.FILE, keys, facts, repair)


def _pairs(_: "Adapter", layers: dict[str, "AdaptedLayer"]) -> Iterator[Diagnosis]:
    if broken := [layer for layer in layers.values() if layer.rank is None]:
        yield _error(AdapterConfigDiffers(problem="unpaired"), broken)


def _ranks(adapter: "Adapter", layers: dict[str, "AdaptedLayer"]) -> Iterator[Diagnosis]:
    ranks = {name: layer.rank for name, layer in layers.items() if layer.rank}
    wrong = [name for name, rank in ranks.items() if adapter.config.rank(name)[1] != rank]
    if not wrong:
        return
    field, stated = adapter.config.rank(wrong[0])
    fields: dict[str, object] = {"rank_pattern": {f"^{name}": n for name, n in ranks.items()}}
    if len(set(ranks.values())) == 1 and not adapter.config.settings.get("rank_pattern"):
        fields = {"r": ranks[wrong[0]]}
    facts = AdapterConfigDiffers(
        problem="rank", settings=(field,), stated_rank=stated, rank=ranks[wrong[0]]
    )
    yield _error(facts, [layers[name] for name in wrong], fields)


def _options(adapter: "Adapter", layers: dict[str, "AdaptedLayer"]) -> Iterator[Diagnosis]:
    holders = {
        "use_dora": [layer for layer in layers.values() if layer.magnitude],
        "lora_bias": [layer for layer in layers.values() if layer.bias],
    }
    for field, having in holders.items():
        if layers and bool(having) != bool(adapter.config.settings.get(field)):
            facts = AdapterConfigDiffers(problem="not-set" if having else "set", settings=(field,))
            yield _error(facts, having, {field: bool(having)})


def _targets(adapter: "Adapter", layers: dict[str, "AdaptedLayer"]) -> Iterator[Diagnosis]:
    config, fields = adapter.config, dict[str, object]()
    skipped = [n for n in layers if config.targets(n) is False and ".base_layer" not in n]
    if config.settings.get("ensure_weight_tying") and any(n.is_embedding for n in layers.values()):
        # PEFT adapts the output layer too, and does not list it.
        skipped = [name for name in skipped if any(map(str.isdecimal, name.split(".")))]
    targets = config.settings.get("target_modules")
    if not skipped:
        return
    limits = [f for f in ("exclude_modules", "layers_to_transform") if config.settings.get(f)]
    if isinstance(targets, list) and not limits and not any(map(config.saved_module, skipped)):
        fields = {"target_modules": [*targets, *skipped]}
    facts = AdapterConfigDiffers(problem="not-targeted", settings=("target_modules", *limits))
    yield _error(facts, [layers[name] for name in skipped], fields)


RULE = Rule(
    "adapter-config",
    on_adapters(_examine),
    summary="adapter_config.json does not describe the adapter's tensors",
    symptoms=("adapter_config.json",),
)
