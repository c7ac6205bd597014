"""Files in which every weight is zero."""

from collections.abc import Iterator

from checkpoint_doctor.core import layout
from checkpoint_doctor.core.dtypes import Kind
from checkpoint_doctor.core.facts import Facts, Reader, Words
from checkpoint_doctor.core.findings import Severity, Side
from checkpoint_doctor.matching.optimizers import optimizer_state
from checkpoint_doctor.rules.interface import Diagnosis, Rule, Subject, keys_of

# Fewer zeros than this may well be a bias or a counter, unless they are called a weight.
_FEWEST_ELEMENTS = 1024


class AllZero(Facts):
    """Every weight is zero. With `has_placeholders`, the archive's records were never filled."""

    rules = ("all-zero",)
    has_placeholders: bool

    def words(self, reader: Reader) -> Words:
        how = ", and the archive has the placeholders of skip_data" if self.has_placeholders else ""
        return Words(
            f"Every weight is zero{how}. The file loads without complaint.",
            "Download the file again, or save it again with its data.",
        )


def check(subject: Subject) -> Iterator[Diagnosis]:
    summaries, placeholders = subject.summaries, subject.checkpoint.placeholders
    narrowed = len(subject.tensors) < len(subject.checkpoint.tensors)
    # A fresh optimizer's state is zero, and a loss beside zero weights need not be.
    state = optimizer_state(subject.checkpoint) if summaries else {}
    floats = [
        t for t in summaries if t.view.dtype.kind is Kind.FLOAT and t.view.shape and t not in state
    ]
    judged = list(summaries) if placeholders else floats
    if not judged or not all(summaries[tensor].all_zero for tensor in judged):
        return
    stored = sum(layout.span(t.view.shape, t.view.stride) for t in floats)
    like_weights = stored >= _FEWEST_ELEMENTS or any("weight" in tensor.leaf for tensor in floats)
    if placeholders or (like_weights and not narrowed):
        facts = AllZero(has_placeholders=bool(placeholders))
        yield Diagnosis(Severity.ERROR, Side.FILE, keys_of(judged), facts=facts)


RULE = Rule(
    "all-zero",
    check,
    summary="Every weight in the file is zero",
)
