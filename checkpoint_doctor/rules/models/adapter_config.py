"""An adapter_config.json that describes other tensors than those beside it."""

from collections.abc import Iterator
from dataclasses import replace
from typing import TYPE_CHECKING

from checkpoint_doctor.core.findings import Severity, Side
from checkpoint_doctor.core.steps import configure, guess
from checkpoint_doctor.core.text import list_text
from checkpoint_doctor.rules.interface import Diagnosis, Rule, Subject, keys_of
from checkpoint_doctor.rules.models.adapters import on_adapters

if TYPE_CHECKING:
    from checkpoint_doctor.bundles.adapters.contents import AdaptedLayer, Adapter

_FILE = "adapter_config.json"
_RESTORE = "Restore the config that was saved with these tensors."


def _examine(subject: Subject, adapter: "Adapter") -> Iterator[Diagnosis]:
    from checkpoint_doctor.bundles.adapters.config import ConfigError
    from checkpoint_doctor.bundles.pretrained.models import is_readable

    assert subject.checkpoint.bundle is not None
    if (part := subject.checkpoint.bundle.part(_FILE)) is None:
        yield _error(f"The folder has no {_FILE}, without which PEFT cannot load the adapter.")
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
        yield _error(f"{_FILE} cannot be used: {error}.")


def _in_the_base(subject: Subject, adapter: "Adapter") -> "Adapter":
    """The config's patterns are matched against the base's names, whatever prefix the keys have."""
    if subject.base is None:
        return adapter
    from checkpoint_doctor.bundles.adapters.against_base import placement_in

    placement = placement_in(subject.base, adapter)
    moved = (entry._replace(layer=placement.layer_for(entry)) for entry in adapter.entries)
    return adapter if placement.is_other_class else replace(adapter, entries=tuple(moved))


def _error(
    message: str,
    layers: "list[AdaptedLayer] | None" = None,
    fields: dict[str, object] | None = None,
) -> Diagnosis:
    """A config that is wrong in one field may be another run's, so a correction is a guess."""
    keys = keys_of(tensor for layer in layers or () for tensor in layer.tensors)
    if not fields:
        return Diagnosis(Severity.ERROR, Side.FILE, keys, message, _RESTORE)
    names = list_text(fields)
    hint = f"{_RESTORE} `fix --unsafe` corrects {names}; no tensor can confirm lora_alpha."
    repair = guess(f"corrected {names} in {_FILE}", [configure(_FILE, fields)])
    return Diagnosis(Severity.ERROR, Side.FILE, keys, message, hint, repair)


def _pairs(_: "Adapter", layers: dict[str, "AdaptedLayer"]) -> Iterator[Diagnosis]:
    if broken := [layer for layer in layers.values() if layer.rank is None]:
        message = (
            "These layers lack a lora_A or a lora_B, or have two of different ranks. PEFT fails, "
            "or leaves the absent one untrained."
        )
        yield _error(message, broken)._replace(hint="Save the adapter again from its model.")


def _ranks(adapter: "Adapter", layers: dict[str, "AdaptedLayer"]) -> Iterator[Diagnosis]:
    ranks = {name: layer.rank for name, layer in layers.items() if layer.rank}
    wrong = [name for name, rank in ranks.items() if adapter.config.rank(name)[1] != rank]
    if not wrong:
        return
    field, stated = adapter.config.rank(wrong[0])
    fields: dict[str, object] = {"rank_pattern": {f"^{name}": n for name, n in ranks.items()}}
    if len(set(ranks.values())) == 1 and not adapter.config.settings.get("rank_pattern"):
        fields = {"r": ranks[wrong[0]]}
    message = (
        f"`{field}` in {_FILE} gives rank {stated}, where the tensors have {ranks[wrong[0]]}. PEFT "
        "fails with a size mismatch."
    )
    yield _error(message, [layers[name] for name in wrong], fields)


def _options(adapter: "Adapter", layers: dict[str, "AdaptedLayer"]) -> Iterator[Diagnosis]:
    holders = {
        "use_dora": ("magnitude vectors", [own for own in layers.values() if own.magnitude]),
        "lora_bias": ("biases of lora_B", [own for own in layers.values() if own.bias]),
    }
    for field, (what, having) in holders.items():
        if having and not adapter.config.settings.get(field):
            message = f"{_FILE} does not set `{field}`, so PEFT skips the {what} in silence."
            yield _error(message, having, {field: True})
        elif layers and not having and adapter.config.settings.get(field):
            message = f"{_FILE} sets `{field}`, but the adapter has no {what}."
            yield _error(message, None, {field: False})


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
    named = " with ".join(f"`{field}`" for field in ("target_modules", *limits))
    message = f"{named} in {_FILE} leaves these layers out, so PEFT skips their tensors in silence."
    yield _error(message, [layers[name] for name in skipped], fields)


RULE = Rule(
    "adapter-config",
    on_adapters(_examine),
    summary="adapter_config.json does not describe the adapter's tensors",
    symptoms=("adapter_config.json",),
)
