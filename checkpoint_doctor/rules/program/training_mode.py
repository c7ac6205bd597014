"""A loaded model that is run without `eval()`."""

import linecache
import re
from collections.abc import Sequence

from checkpoint_doctor.core.facts import Reader, Words
from checkpoint_doctor.core.findings import Location, Severity
from checkpoint_doctor.core.text import list_text
from checkpoint_doctor.rules.interface import Rule, checked_elsewhere
from checkpoint_doctor.rules.program.witnessed import Witnessed


class InTrainingMode(Witnessed):
    """Layers of these `kinds` ran in training mode, in a program that neither trains nor set it."""

    rules = ("training-mode",)
    kinds: list[str]
    # Whether gradients were off, or the input was a picture.
    predicts: bool

    def severity(self) -> Severity:
        return Severity.WARNING if self.predicts else Severity.INFO

    def is_meant(self, lines: Sequence[Location]) -> bool:
        """A program with a switch for `eval()`, as pix2pix has, leaves it off on purpose."""
        script = "".join(linecache.getlines(lines[-1].path))
        return re.search(r"if [\w.]*eval\w*:\s*(#.*\s*)?[\w.]+\.eval\(\)", script) is not None

    def words(self, reader: Reader) -> Words:
        return Words(
            f"The loaded model runs in training mode, so its {list_text(self.kinds)} layers give "
            "outputs that are random or depend on the batch.",
            "Call `model.eval()` after the load. If training mode is meant, call `model.train()`.",
        )


RULE = Rule(
    "training-mode",
    checked_elsewhere,
    summary="The program runs a loaded model without calling eval()",
)
