"""An adapter's keys that PEFT does not look for."""

from collections.abc import Iterator
from typing import TYPE_CHECKING

from checkpoint_doctor.core.findings import Severity, Side
from checkpoint_doctor.core.steps import rename, safe
from checkpoint_doctor.rules.interface import Diagnosis, Rule, Subject
from checkpoint_doctor.rules.models.adapters import on_adapters

if TYPE_CHECKING:
    from checkpoint_doctor.bundles.adapters.contents import Adapter


def _examine(subject: Subject, adapter: "Adapter") -> Iterator[Diagnosis]:
    from checkpoint_doctor.bundles.adapters.advice import other_convention
    from checkpoint_doctor.bundles.adapters.against_base import placement_in

    if adapter.config.variant is not None:
        return
    if words := other_convention(names := tuple(entry.tensor.key for entry in adapter.entries)):
        yield Diagnosis(Severity.ERROR, Side.FILE, names, *words)
        return
    placement = placement_in(subject.base, adapter) if subject.base else None
    keys, side, held = {}, Side.FILE, set(names)
    for entry in adapter.entries:
        layer = entry.layer
        if placement and not placement.is_other_class:
            layer = placement.layer_for(entry)
        # Once an embedding has grown, PEFT saves a spare copy beside the key that it reads.
        if ".modules_to_save." in entry.tensor.key and entry.key_at(entry.layer) in held:
            continue
        keys[entry.tensor.key] = entry.key_at(layer)
        side = side if layer == entry.layer else Side.PAIR
    if not (wrong := {old: new for old, new in keys.items() if old != new}):
        return
    repair, hint = None, "Several keys would get one name. Save one adapter with save_pretrained."
    if len(set(keys.values())) == len(keys):
        repair = safe("renamed as PEFT reads them", (rename(*pair) for pair in wrong.items()))
        hint = "`fix` renames them."
    if side is Side.PAIR:
        hint = "Load it into the class that it was trained on, or let `fix --model` rename them."
    old, new = next(iter(wrong.items()))
    message = (
        f"PEFT looks for {new}, and the adapter has {old}. It skips such keys, at most with a "
        "warning, and those layers stay untrained."
    )
    yield Diagnosis(Severity.ERROR, side, tuple(wrong), message, hint, repair)


RULE = Rule(
    "adapter-keys",
    on_adapters(_examine),
    summary="An adapter's keys are not those that PEFT looks for",
    symptoms=("found missing adapter keys",),
)
