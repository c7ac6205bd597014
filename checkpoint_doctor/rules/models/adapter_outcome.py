"""Puts what a live model made of an adapter in the terms of the rules about adapters."""

from collections.abc import Sequence

from checkpoint_doctor.bundles.adapters.advice import other_convention
from checkpoint_doctor.bundles.adapters.contents import split_key
from checkpoint_doctor.bundles.adapters.placing import places_in
from checkpoint_doctor.core.facts import Facts, Reader, Words
from checkpoint_doctor.core.findings import Severity, Side
from checkpoint_doctor.matching.adapter_kinds import misnamed_lora, other_kind
from checkpoint_doctor.probe.hooks.events import AdapterLoad, AdapterStep
from checkpoint_doctor.rules.interface import Diagnoses, Diagnosis
from checkpoint_doctor.rules.models.adapter_base import AdapterMisfit, misfit, misshapen
from checkpoint_doctor.rules.models.adapter_keys import AdapterKeys
from checkpoint_doctor.rules.models.empty_adapter import AdapterLacks, ZeroUpdate


class AdapterIgnored(Facts):
    """`loader` returned without giving any model a tensor of the adapter, which has `key`."""

    rules = ("adapter-keys",)
    loader: str
    key: str | None

    def words(self, reader: Reader) -> Words:
        example = f" The adapter has keys such as {self.key}." if self.key else ""
        return Words(
            f"{self.loader} loaded nothing.{example}",
            "A pipeline's load_lora_weights takes keys that begin with `unet.`, `transformer.` or "
            "`text_encoder.`. A model's load_lora_adapter takes that name as `prefix`, or "
            "prefix=None for keys without one.",
        )


def judge_adapter(load: AdapterLoad, keys: list[str] | None, in_the_file: Diagnoses) -> Diagnoses:
    """Return the first cause only, since what comes after it here would follow from it."""
    if keys == []:
        return [_empty(AdapterLacks(lacks="tensors"), Severity.ERROR)]
    names, is_diffusers = keys or [], load["loader"].startswith("load_lora")
    if is_diffusers and (kind := (other := other_kind(names)) or misnamed_lora(names)):
        side = Side.PAIR if other else Side.FILE
        return [("adapter-kind", Diagnosis(Severity.ERROR, side, (), kind))]
    if any(step["wrappers"] > 1 and step["unexpected"] for step in load["steps"]):
        return [("adapter-base", misfit((), AdapterMisfit(problem="wrapped-twice")))]
    if errors := [found for found in in_the_file if found[1].severity is Severity.ERROR]:
        return [found for found in errors if found[1].side is Side.FILE] or errors
    if load["steps"] or load["text"] is not None or not is_diffusers:
        return [_of_step(step) for step in load["steps"] if step["model"]]
    # A pipeline converts the other conventions.
    if load["loader"] != "load_lora_weights" and (tool := other_convention(names)):
        return [_of_keys(names, AdapterKeys(key=names[0], convention=tool))]
    return [_of_keys(names, AdapterIgnored(loader=load["loader"], key=next(iter(names), None)))]


def _empty(facts: Facts, severity: Severity) -> tuple[str, Diagnosis]:
    return "empty-adapter", Diagnosis(severity, Side.FILE, (), facts)


def _of_keys(keys: Sequence[str], facts: Facts) -> tuple[str, Diagnosis]:
    return "adapter-keys", Diagnosis(Severity.ERROR, Side.PAIR, tuple(keys), facts)


def _of_step(step: AdapterStep) -> tuple[str, Diagnosis]:
    if step["mismatched"]:
        return "adapter-base", misshapen(step["mismatched"])
    if step["unexpected"]:
        return _skipped(step)
    if len(step["missing"]) == step["factors"]:
        return _empty(AdapterLacks(lacks="matrices"), Severity.ERROR)
    if layers := list(dict.fromkeys(split_key(key)[0] for key in step["missing"])):
        return "adapter-base", misfit(layers, AdapterMisfit(problem="no-tensors", name=layers[0]))
    count = step["factors"] // 2
    facts = ZeroUpdate(zero_layers=count, layers=count, saves_whole_modules=step["saves_modules"])
    return _empty(facts, Severity.WARNING)


def _skipped(step: AdapterStep) -> tuple[str, Diagnosis]:
    keys, named = step["unexpected"], f".{step['name']}."
    if tool := other_convention(keys):
        return _of_keys(keys, AdapterKeys(key=keys[0], convention=tool))
    # PEFT has put the adapter's name into each key, even where one was there already.
    given = {".".join(split_key(key.replace(named, ".", 1))): key for key in keys}
    wanted = {".".join(split_key(key)): key for key in step["missing"]}
    for old, new in places_in(wanted, given).items():
        key, place = (key.replace(named, ".", 1) for key in (given[old], wanted[new]))
        return _of_keys(keys, AdapterKeys(key=key, wanted=place, is_for_other_class=old != new))
    layers = {split_key(name)[0] for name in (step["model"] or {})["tensors"]}
    facts = AdapterMisfit(problem="not-adapted", name=keys[0])
    if absent := [layer for name in given if (layer := split_key(name)[0]) not in layers]:
        facts = AdapterMisfit(problem="no-layer", name=absent[0])
    return "adapter-base", misfit(keys, facts)
