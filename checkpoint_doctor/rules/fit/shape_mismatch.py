"""Tensors of another shape than the model's."""

from checkpoint_doctor.rules.fit.claimed import claims_of
from checkpoint_doctor.rules.interface import Rule

RULE = Rule(
    "shape-mismatch",
    claims_of("shape-mismatch"),
    summary="A tensor has another shape than the model's",
    symptoms=("size mismatch for", "copying a param with shape", "ignore_mismatched_sizes"),
    needs_model=True,
)
