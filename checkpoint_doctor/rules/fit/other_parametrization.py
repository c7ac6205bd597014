"""Weights that one side computes from parts."""

from collections.abc import Iterator

from checkpoint_doctor.core.findings import Severity, Side
from checkpoint_doctor.matching.obstacles import Obstacle
from checkpoint_doctor.rules.interface import Diagnosis, Rule, Subject


def check(subject: Subject) -> Iterator[Diagnosis]:
    if subject.fit is not None and Obstacle.PARAMETRIZED in subject.fit.obstacles:
        yield Diagnosis(
            Severity.ERROR,
            Side.PAIR,
            tuple(subject.fit.obstacles[Obstacle.PARAMETRIZED]),
            "One side computes these weights from parts (pruning, weight_norm, spectral_norm or a "
            "parametrization), and the other does not, or does it differently. A strict load "
            "fails, and no part alone is the weight.",
            "Give the model the parametrization that the file was saved with, and load. Then "
            "remove it if you wish, and save again.",
        )


RULE = Rule(
    "other-parametrization",
    check,
    summary="File and model compute a weight in different ways",
    what="Pruning keeps `weight_orig` and `weight_mask` in place of `weight`. weight_norm, "
    "spectral_norm and `torch.nn.utils.parametrize` keep parts of their own.",
    consequence="A strict load fails. With `strict=False` the weight keeps its random values.",
    example='prune.remove(model.fc, "weight")  # before saving for a plain model',
    repair="None: only the parametrization's own code can make the weight.",
    symptoms=("weight_orig", "parametrizations."),
    needs_model=True,
)
