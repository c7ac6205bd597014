"""An adapter's keys that PEFT does not look for."""

from collections.abc import Iterator
from typing import TYPE_CHECKING

from checkpoint_doctor.core.facts import Facts, Reader, Words
from checkpoint_doctor.core.findings import Severity, Side
from checkpoint_doctor.core.steps import rename, safe
from checkpoint_doctor.rules.interface import Diagnosis, Rule, Subject
from checkpoint_doctor.rules.models.adapters import on_adapters

if TYPE_CHECKING:
    from checkpoint_doctor.bundles.adapters.contents import Adapter


class AdapterKeys(Facts):
    """The adapter has `key`, where the loader looks for `wanted` or for another convention."""

    rules = ("adapter-keys",)
    key: str
    wanted: str | None = None
    # The tools whose convention the keys follow, if that is not PEFT's.
    convention: str | None = None
    # Whether the layers' own names differ from the model's, and not only what PEFT adds to them.
    is_for_other_class: bool = False
    names_collide: bool = False

    def words(self, reader: Reader) -> Words:
        if self.convention is not None:
            return Words(
                f"The keys, such as {self.key}, follow the convention of {self.convention}. PEFT "
                "looks for lora_A and lora_B under each layer's own name, and loads none of these.",
                "For a diffusion model, a pipeline's load_lora_weights converts such keys.",
            )
        hint = "`fix` renames them." if reader is Reader.FILE else ""
        if self.names_collide:
            hint = "Several keys would get one name. Save one adapter with save_pretrained."
        elif self.is_for_other_class:
            hint = "Load it into the class that it was trained on, or rename the keys"
            hint += " with `fix --model`." if reader is Reader.FILE else "."
        return Words(
            f"PEFT looks for {self.wanted}, and the adapter has {self.key}. It skips such keys, at "
            "most with a warning, and those layers stay untrained.",
            hint,
        )


def _examine(subject: Subject, adapter: "Adapter") -> Iterator[Diagnosis]:
    from checkpoint_doctor.bundles.adapters.advice import other_convention
    from checkpoint_doctor.bundles.adapters.against_base import placement_in

    if adapter.config.variant is not None:
        return
    names = tuple(entry.tensor.key for entry in adapter.entries)
    if tool := other_convention(names):
        yield Diagnosis(
            Severity.ERROR, Side.FILE, names, AdapterKeys(key=names[0], convention=tool)
        )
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
    old, new = next(iter(wrong.items()))
    collide = len(set(keys.values())) < len(keys)
    steps = (rename(*pair) for pair in wrong.items())
    repair = None if collide else safe("renamed as PEFT reads them", steps)
    facts = AdapterKeys(
        key=old, wanted=new, is_for_other_class=side is Side.PAIR, names_collide=collide
    )
    yield Diagnosis(Severity.ERROR, side, tuple(wrong), facts, repair)


RULE = Rule(
    "adapter-keys",
    on_adapters(_examine),
    summary="An adapter's keys are not those that PEFT looks for",
    symptoms=("found missing adapter keys",),
)
