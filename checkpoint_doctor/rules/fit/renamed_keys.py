"""Keys that the model knows under another name."""

from checkpoint_doctor.rules.fit.claimed import claims_of
from checkpoint_doctor.rules.interface import Rule

RULE = Rule(
    "renamed-keys",
    claims_of("renamed-keys"),
    summary="The file has the model's tensors under other names",
    symptoms=(
        "missing key(s)",
        "unexpected key(s)",
        "_orig_mod.",
        '"module.',
        "were not used when initializing",
    ),
    needs_model=True,
)
