"""Quantized weights offered to a model that would take them at face value."""

from collections.abc import Iterator

from checkpoint_doctor.core.findings import Severity, Side
from checkpoint_doctor.matching.obstacles import Obstacle
from checkpoint_doctor.rules.interface import Diagnosis, Rule, Subject


def check(subject: Subject) -> Iterator[Diagnosis]:
    if subject.fit is not None and Obstacle.SCALES in subject.fit.obstacles:
        yield Diagnosis(
            Severity.ERROR,
            Side.PAIR,
            tuple(subject.fit.obstacles[Obstacle.SCALES]),
            "The weights are quantized (fp8, int8 or packed) and come with scales, which the model "
            "has no place for. A strict load fails; without the scales it would pass, and the "
            "weights would be off by orders of magnitude.",
            "Load the file with the library that quantized it, or dequantize (weight * scale) and "
            "save again.",
        )


RULE = Rule(
    "ignored-scales",
    check,
    summary="The model would ignore the scales of quantized weights",
    what="fp8 and int8 checkpoints keep a scale beside each weight (`weight_scale`, `SCB`, "
    "`scales`).",
    consequence="With `strict=False` the raw numbers are cast and loaded, and the model is "
    "silently wrong.",
    example='state["fc.weight"] = state["fc.weight"].float() * state.pop("fc.weight_scale")',
    repair="None: each library applies its scales differently, and dropping them is never right.",
    symptoms=("weight_scale", ".scb", "qweight"),
    needs_model=True,
)
