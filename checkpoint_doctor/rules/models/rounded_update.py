"""Rounding a merge to the base's dtype loses much of what was trained."""

from checkpoint_doctor.core.facts import Facts, Reader, Words
from checkpoint_doctor.core.findings import Severity, Side
from checkpoint_doctor.core.text import percent_text
from checkpoint_doctor.rules.interface import Diagnoses, Diagnosis, Rule, checked_elsewhere

_TELLING_SHARE = 0.1


class RoundedUpdate(Facts):
    """`share` is the norm of the rounding error over that of the adapter's update."""

    rules = ("rounded-update",)
    dtype: str
    share: float

    def words(self, reader: Reader) -> Words:
        return Words(
            f"Rounding the sums to {self.dtype} loses {percent_text(self.share)} of the adapter's "
            "update, so the merged model does not compute what the PeftModel does.",
            f"--dtype float32 keeps the update. --dtype {self.dtype} or --unsafe accepts the loss, "
            "which PEFT's merge_and_unload() has too.",
        )


def judge(dtype: str, share: float, *, is_accepted: bool) -> Diagnoses:
    severity = Severity.WARNING if is_accepted else Severity.ERROR
    found = Diagnosis(severity, Side.FILE, (), facts=RoundedUpdate(dtype=dtype, share=share))
    return [(RULE.name, found)] if share >= _TELLING_SHARE else []


RULE = Rule(
    "rounded-update",
    checked_elsewhere,
    summary="Rounding a merge loses a tenth or more of the adapter's update",
)
