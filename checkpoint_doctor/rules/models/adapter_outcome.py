"""Explains what a live model made of an adapter, from the keys that its load refused or missed."""

import re
from collections.abc import Collection, Iterator, Mapping
from dataclasses import dataclass

from checkpoint_doctor.bundles.adapters import advice
from checkpoint_doctor.bundles.adapters.contents import split_key
from checkpoint_doctor.bundles.adapters.placing import places_in
from checkpoint_doctor.core.findings import Severity, Side
from checkpoint_doctor.core.layout import Dims
from checkpoint_doctor.core.model import ModelIndex
from checkpoint_doctor.core.text import dims_text
from checkpoint_doctor.rules.interface import Diagnosis

_Found = tuple[str, Diagnosis]
_OWN_CONFIG = (
    "Give the LoraConfig the `r` and `target_modules` of the training, or load the adapter's "
    "folder with PeftModel.from_pretrained, which takes its own config."
)


@dataclass(frozen=True, slots=True)
class AdapterOutcome:
    # The adapter's name in the model.
    name: str
    model: ModelIndex
    # How many PeftModels lie within each other.
    wrappers: int
    # How many LoRA matrices the model has for this adapter, and those that got no values.
    factors: int
    missing: list[str]
    unexpected: list[str]
    # With the shapes that the adapter has.
    mismatched: Mapping[str, Dims | None]

    @property
    def is_wrapped_twice(self) -> bool:
        return self.wrappers > 1 and bool(self.unexpected)


def _error(rule: str, keys: Collection[str], message: str, hint: str) -> _Found:
    return rule, Diagnosis(Severity.ERROR, Side.PAIR, tuple(keys), message, hint)


def explain(outcome: AdapterOutcome) -> Iterator[_Found]:
    if outcome.is_wrapped_twice:
        message = (
            "The model is wrapped by PEFT twice: it was a PeftModel already. Its keys have "
            "`base_model.model.` twice and the adapter's do not, so the adapter is not loaded."
        )
        hint = (
            "Give PeftModel.from_pretrained the plain base, without calling get_peft_model on it "
            "first. To add a second adapter to a PeftModel, call its load_adapter."
        )
        yield _error("adapter-base", (), message, hint)
    elif outcome.mismatched:
        yield _misshapen(outcome)
    elif outcome.unexpected:
        yield _skipped(outcome)
    elif len(outcome.missing) == outcome.factors:
        message = "The adapter holds no LoRA matrices, so the model answers as its base does."
        yield "empty-adapter", Diagnosis(Severity.ERROR, Side.FILE, (), message, advice.SAVED_EMPTY)
    elif outcome.missing:
        message = "The model adapts these layers too, and the adapter has no tensors for them."
        keys = tuple(dict.fromkeys(split_key(key)[0] for key in outcome.missing))
        yield "adapter-base", Diagnosis(Severity.WARNING, Side.PAIR, keys, message, _OWN_CONFIG)
    else:
        message = "Every lora_B is all zero, as before training, so the adapter changes nothing."
        hint = "Check that it was trained, and saved after that."
        yield "empty-adapter", Diagnosis(Severity.WARNING, Side.FILE, (), message, hint)


def _misshapen(outcome: AdapterOutcome) -> _Found:
    tensors, hints = outcome.model.tensors, dict[str, str]()
    for key, given in outcome.mismatched.items():
        own, wanted = given or (), (tensors[key].shape if key in tensors else None) or ()
        axes = [
            axis for axis, sizes in enumerate(zip(own, wanted, strict=False)) if len({*sizes}) > 1
        ]
        part, hint = split_key(key)[1], advice.RIGHT_BASE
        if wanted and axes == [int("_B" in part)] and part.startswith("lora_"):
            hint = f"The adapter has rank {own[axes[0]]}, not {wanted[axes[0]]}. {_OWN_CONFIG}"
        elif axes == [int("embedding_A" in part)] and re.search("emb|wte|shared|lm_head", key):
            hint = advice.for_grown_vocabulary(own[axes[0]])
        shapes = f"{dims_text(own)} in the adapter and {dims_text(wanted)} in the model"
        hints.setdefault(hint, f"{key} is {shapes}.")
    # A base of another width has another embedding too.
    hint = advice.RIGHT_BASE if advice.RIGHT_BASE in hints else next(iter(hints))
    return _error("adapter-base", outcome.mismatched, hints[hint], hint)


def _skipped(outcome: AdapterOutcome) -> _Found:
    keys = outcome.unexpected
    if words := advice.other_convention(keys):
        return _error("adapter-keys", keys, *words)
    share = "Nothing was loaded. " * (0 < outcome.factors == len(outcome.missing))
    named = f".{outcome.name}."
    # PEFT has put the adapter's name into each key, even where one was there already.
    given = {".".join(split_key(key.replace(named, ".", 1))): key for key in keys}
    wanted = {".".join(split_key(key)): key for key in outcome.missing}
    if places := places_in(wanted, given):
        old, new = next(iter(places.items()))
        old, new = (key.replace(named, ".", 1) for key in (given[old], wanted[new]))
        message = f"{share}PEFT looks for {new}, and the adapter has {old}."
        hint = (
            "Load it into the class that it was trained on, or rename the keys. Save an adapter "
            "with save_pretrained or get_peft_model_state_dict."
        )
        return _error("adapter-keys", keys, message, hint)
    layers = {split_key(name)[0] for name in outcome.model.tensors}
    if absent := [name for name in given if split_key(name)[0] not in layers]:
        message = f"{share}The model has no {split_key(absent[0])[0]}, so these are skipped."
        return _error("adapter-base", keys, message, advice.RIGHT_BASE)
    message = f"{share}The model's adapter has no place for these tensors, so they are skipped."
    return _error("adapter-base", keys, message, _OWN_CONFIG)
