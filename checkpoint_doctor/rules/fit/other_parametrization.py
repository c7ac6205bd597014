"""Weights that one side computes from parts."""

from checkpoint_doctor.rules.fit.claimed import claims_of
from checkpoint_doctor.rules.interface import Rule

RULE = Rule(
    "other-parametrization",
    claims_of("other-parametrization"),
    summary="File and model compute a weight in different ways",
    what="Pruning keeps `weight_orig` and `weight_mask` in place of `weight`. weight_norm, "
    "spectral_norm and `torch.nn.utils.parametrize` keep parts of their own.",
    consequence="A strict load fails. With `strict=False` the weight keeps its random values.",
    example='prune.remove(model.fc, "weight")  # before saving for a plain model',
    repair="Safe, since the outputs are equal by construction: weight norm, spectral norm and "
    "pruning masks are folded into plain weights, and a plain weight is unfolded for "
    "weight norm or pruning. None for a plain weight under spectral norm, or for any "
    "other parametrization.",
    symptoms=("weight_orig", "parametrizations."),
    needs_model=True,
)
