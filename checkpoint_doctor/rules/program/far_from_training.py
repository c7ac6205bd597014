"""Inputs or activations far from those that BatchNorm saw in training."""

from checkpoint_doctor.core.facts import Reader, Words
from checkpoint_doctor.rules.interface import Rule, checked_elsewhere
from checkpoint_doctor.rules.program.witnessed import Witnessed


class FarFromTraining(Witnessed):
    """The first BatchNorm `layer` whose input is far from its running statistics."""

    rules = ("far-from-training",)
    layer: str
    is_first: bool
    # Of the mean square about the running mean to the running variance, as a median of channels.
    log2_ratio: float
    input_range: tuple[float, float]
    # The mean of the training inputs, where the first layer shows it.
    training_mean: float | None

    def words(self, reader: Reader) -> Words:
        spread = f"{2 ** (self.log2_ratio / 2):.3g} times the spread that it had in training"
        if not self.is_first:
            return Words(f"The input of {self.layer} has {spread}. Earlier layers are in range.")
        mean = (
            ""
            if self.training_mean is None
            else f" In training its mean was about {self.training_mean:g}."
        )
        return Words(
            "The model's input lies between {:g} and {:g}.".format(*self.input_range)
            + f"{mean} At {self.layer} it has {spread}.",
            "Scale and normalise it as training did.",
        )


RULE = Rule(
    "far-from-training",
    checked_elsewhere,
    summary="Inputs or activations are far from those of training",
)
