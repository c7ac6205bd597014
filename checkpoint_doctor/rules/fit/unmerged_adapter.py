"""LoRA weights offered to a model that has no place for them."""

from collections.abc import Iterator

from checkpoint_doctor.core.findings import Severity, Side
from checkpoint_doctor.matching.obstacles import ADAPTER_KEY, Obstacle
from checkpoint_doctor.rules.interface import Diagnosis, Rule, Subject


def check(subject: Subject) -> Iterator[Diagnosis]:
    fit = subject.fit
    if fit is None or Obstacle.ADAPTER not in fit.obstacles:
        return
    adapter_names = sum(1 for name in fit.weights.tensors if ADAPTER_KEY.search(name))
    has_base = any("base_layer." in name for name in fit.weights.tensors)
    if has_base or len(fit.weights.tensors) - adapter_names > len(fit.model.tensors) // 2:
        cause = "The file holds base weights with a LoRA adapter that was never merged."
        hint = "Load it into the PEFT model, call merge_and_unload(), and save that."
    else:
        cause = "The file is a LoRA adapter alone, without the base weights."
        hint = "Load the base model first, then PeftModel.from_pretrained(model, adapter_folder)."
    yield Diagnosis(
        Severity.ERROR,
        Side.PAIR,
        tuple(fit.obstacles[Obstacle.ADAPTER]),
        f"{cause} A strict load fails, and dropping the adapter's keys would silently undo the "
        "fine-tuning.",
        hint,
    )


RULE = Rule(
    "unmerged-adapter",
    check,
    summary="The file holds a LoRA adapter that the model has no place for",
    what="A PEFT model's state dict has `lora_A` and `lora_B` beside each `base_layer`. An adapter "
    "file has only the former.",
    consequence="A strict load fails. `strict=False` loads none of the fine-tuning.",
    example='torch.save(peft_model.merge_and_unload().state_dict(), "a.pt")  # merged',
    repair="None: merging needs the adapter's scale, which is not in the weights.",
    symptoms=("lora_a", "base_model.model.", "base_layer.weight"),
    needs_model=True,
)
