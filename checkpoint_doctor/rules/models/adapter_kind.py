"""An adapter that load_lora_weights does not load as it is."""

from collections.abc import Iterator
from functools import reduce

from checkpoint_doctor.core.findings import Severity, Side
from checkpoint_doctor.core.steps import rename, safe
from checkpoint_doctor.matching.adapter_kinds import misnamed_lora, other_kind
from checkpoint_doctor.rules.interface import Diagnosis, Rule, Subject


def check(subject: Subject) -> Iterator[Diagnosis]:
    # PEFT's own folder says in its config what it holds.
    if (bundle := subject.checkpoint.bundle) and bundle.part("adapter_config.json"):
        return
    keys = [tensor.key for tensor in subject.checkpoint.tensors]
    if kind := other_kind(keys):
        # With a model, `unmerged-adapter` says it.
        if subject.fit is None:
            yield Diagnosis(Severity.INFO, Side.FILE, (), kind.message, kind.hint)
        return
    # A model that has these very keys is what they are meant for.
    if (subject.fit and subject.fit.shares_any_tensor) or not (kind := misnamed_lora(keys)):
        return
    names = {key: reduce(lambda k, pair: k.replace(*pair), kind.renames, key) for key in keys}
    wrong = {old: new for old, new in names.items() if old != new}
    repair, hint = None, "Several keys would get one name. Export one adapter again."
    if len(set(names.values())) == len(names):
        repair = safe("renamed as diffusers reads them", (rename(*pair) for pair in wrong.items()))
        hint = f"{kind.hint} `fix` writes such a file."
    yield Diagnosis(Severity.WARNING, Side.FILE, tuple(wrong), kind.message, hint, repair)


RULE = Rule(
    "adapter-kind",
    check,
    summary="An adapter is not a LoRA as diffusers reads it",
)
