"""Quantized weights offered to a model that would take them at face value."""

from checkpoint_doctor.rules.fit.claimed import claims_of
from checkpoint_doctor.rules.interface import Rule

RULE = Rule(
    "ignored-scales",
    claims_of("ignored-scales"),
    summary="The model would ignore the scales of quantized weights",
    symptoms=("weight_scale", ".scb", "qweight"),
    needs_model=True,
)
