"""LoRA weights offered to a model that has no place for them."""

from checkpoint_doctor.rules.fit.claimed import claims_of
from checkpoint_doctor.rules.interface import Rule

RULE = Rule(
    "unmerged-adapter",
    claims_of("unmerged-adapter"),
    summary="The file holds a LoRA adapter that the model has no place for",
    symptoms=("lora_a", "base_model.model.", "base_layer.weight"),
    needs_model=True,
)
