"""Weights that one side computes from parts."""

from checkpoint_doctor.rules.fit.claimed import claims_of
from checkpoint_doctor.rules.interface import Rule

RULE = Rule(
    "other-parametrization",
    claims_of("other-parametrization"),
    summary="File and model compute a weight in different ways",
    symptoms=("weight_orig", "parametrizations."),
    needs_model=True,
)
