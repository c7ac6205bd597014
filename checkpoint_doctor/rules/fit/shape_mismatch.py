"""Tensors of another shape than the model's."""

from checkpoint_doctor.rules.fit.claimed import claims_of
from checkpoint_doctor.rules.interface import Rule

RULE = Rule(
    "shape-mismatch",
    claims_of("shape-mismatch"),
    summary="A tensor has another shape than the model's",
    what="The finding names the cause: dimensions of size 1, transposed weights, or the quantity "
    "that changed (kernel size, width, classes, vocabulary, positions).",
    consequence="`load_state_dict` fails even with `strict=False`, after overwriting the keys that "
    "did match. A square weight that is transposed loads silently wrong.",
    example="nn.Conv2d(3, 8, 3).load_state_dict(nn.Conv2d(3, 8, 2).state_dict())",
    repair="Safe: a reshape that only adds or removes dimensions of size 1. Unsafe, a guess: "
    "another order of the axes. Unsafe, a loss: a grid of positions is resampled; a "
    "vocabulary, a context or classes that grew keep their rows; anything else is taken, "
    "untrained, from the freshly built model.",
    symptoms=("size mismatch for", "copying a param with shape", "ignore_mismatched_sizes"),
    needs_model=True,
)
