"""Quantized weights offered to a model that would take them at face value."""

from checkpoint_doctor.rules.fit.claimed import claims_of
from checkpoint_doctor.rules.interface import Rule

RULE = Rule(
    "ignored-scales",
    claims_of("ignored-scales"),
    summary="The model would ignore the scales of quantized weights",
    what="fp8 and int8 checkpoints keep a scale beside each weight (`weight_scale`, `SCB`, "
    "`scales`).",
    consequence="With `strict=False` the raw numbers are cast and loaded, and the model is "
    "silently wrong.",
    example='state["fc.weight"] = state["fc.weight"].float() * state.pop("fc.weight_scale")',
    repair="Unsafe, a guess: fp8 and int8 with scales for a tensor, a channel or a block, and "
    "bitsandbytes' 4 bits, are dequantized to the model's dtype. Other packed weights "
    "(GPTQ, AWQ, torch.ao) have none. Scales are never just dropped.",
    symptoms=("weight_scale", ".scb", "qweight"),
    needs_model=True,
)
