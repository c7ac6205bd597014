"""An adapter that load_lora_weights does not load as it is."""

from collections.abc import Iterator

from checkpoint_doctor.core.findings import Severity, Side
from checkpoint_doctor.core.steps import rename, safe
from checkpoint_doctor.matching.adapter_kinds import misnamed_lora, other_kind, replaced
from checkpoint_doctor.rules.interface import Diagnosis, Rule, Subject


def check(subject: Subject) -> Iterator[Diagnosis]:
    # PEFT's own folder says in its config what it holds.
    if (bundle := subject.checkpoint.bundle) and bundle.part("adapter_config.json"):
        return
    keys = [tensor.key for tensor in subject.checkpoint.tensors]
    if kind := other_kind(keys):
        # With a model, `unmerged-adapter` says it.
        if subject.fit is None:
            yield Diagnosis(Severity.INFO, Side.FILE, (), facts=kind)
        return
    # A model that has these very keys is what they are meant for.
    if (subject.fit and subject.fit.shares_any_tensor) or not (lora := misnamed_lora(keys)):
        return
    wrong = {key: new for key in keys if (new := replaced(key, lora.renames)) != key}
    steps = (rename(*pair) for pair in wrong.items())
    repair = None if lora.names_collide else safe("renamed as diffusers reads them", steps)
    yield Diagnosis(Severity.WARNING, Side.FILE, tuple(wrong), repair=repair, facts=lora)


RULE = Rule(
    "adapter-kind",
    check,
    summary="An adapter is not a LoRA as diffusers reads it",
)
