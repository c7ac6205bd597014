"""A program that asks for a GPU where there is none."""

from checkpoint_doctor.core.facts import Facts, Reader, Words
from checkpoint_doctor.rules.interface import Rule, checked_elsewhere


class NoGpu(Facts):
    """The program asked for a GPU, and `torch.cuda.is_available()` is False."""

    rules = ("missing-device",)

    def words(self, reader: Reader) -> Words:
        return Words(
            "The program asks for a GPU, and this torch finds none.",
            'Use .to(device) in place of .cuda() and "cuda", with: `device = "cuda" if '
            'torch.cuda.is_available() else "cpu"`',
        )


RULE = Rule(
    "missing-device",
    checked_elsewhere,
    summary="The program asks for a GPU that is not there",
    symptoms=("not compiled with cuda enabled", "found no nvidia driver", "no cuda gpus are"),
)
