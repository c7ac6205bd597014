"""LoRA weights offered to a model that has no place for them."""

from checkpoint_doctor.rules.fit.claimed import claims_of
from checkpoint_doctor.rules.interface import Rule

RULE = Rule(
    "unmerged-adapter",
    claims_of("unmerged-adapter"),
    summary="The file holds a LoRA adapter that the model has no place for",
    what="A PEFT model's state dict has `lora_A` and `lora_B` beside each `base_layer`. An adapter "
    "file has only the former.",
    consequence="A strict load fails. `strict=False` loads none of the fine-tuning.",
    example='torch.save(peft_model.merge_and_unload().state_dict(), "a.pt")  # merged',
    repair="On request: `fix --base` merges a folder that has the adapter's config, and so its "
    "scale.",
    symptoms=("lora_a", "base_model.model.", "base_layer.weight"),
    needs_model=True,
)
