"""Files in which room was made for weights that never came."""

from collections.abc import Iterator

from checkpoint_doctor.core import layout
from checkpoint_doctor.core.dtypes import Kind
from checkpoint_doctor.core.findings import Severity, Side
from checkpoint_doctor.matching.optimizers import optimizer_state
from checkpoint_doctor.rules.interface import Diagnosis, Rule, Subject, keys_of

# Fewer zeros than this may well be a bias or a counter, unless they are called a weight.
_FEWEST_ELEMENTS = 1024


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
        cause = (
            "torch.serialization.skip_data"
            if placeholders
            else "a download that only reserved its space"
        )
        yield Diagnosis(
            Severity.ERROR,
            Side.FILE,
            keys_of(judged),
            f"Every weight is zero, as after {cause}. The file loads without complaint, and the "
            "model puts out a constant.",
            "Download the file again, or save it again with its data.",
        )


RULE = Rule(
    "all-zero",
    check,
    summary="Every weight in the file is zero",
)
