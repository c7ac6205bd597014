"""NaN and infinity where numbers should be."""

import re
from collections.abc import Iterator

from checkpoint_doctor.core.findings import Severity, Side
from checkpoint_doctor.core.index import Tensor
from checkpoint_doctor.core.text import count_text, list_text
from checkpoint_doctor.core.values import Summary
from checkpoint_doctor.rules.interface import Diagnosis, Rule, Subject, keys_of

_LEARNT = re.compile(r"weight|bias$|running_(mean|var)|exp_avg|momentum")
_MASK = re.compile(r"mask|alibi|causal|attn_bias|attention_bias|attn\.bias")
_BOUND = re.compile(
    r"(^|[._])(min|max|low|high|lower|upper|bounds?|limits?|thresh(old)?|clip)(_|s?$)"
)
_RECORD = re.compile(r"best|loss|score|metric|kth_value|callbacks/")


def check(subject: Subject) -> Iterator[Diagnosis]:
    found = {t: s for t, s in subject.summaries.items() if not s.finite and not _is_meant(t, s)}
    if found:
        nans = sum(summary.nans for summary in found.values())
        infinities = sum(s.positive_infinities + s.negative_infinities for s in found.values())
        counts = [count_text(nans, "NaN")] * bool(nans)
        counts += [count_text(infinities, "infinity", "infinities")] * bool(infinities)
        yield Diagnosis(
            Severity.ERROR,
            Side.FILE,
            keys_of(found),
            f"The values include {list_text(counts)}. The file loads without complaint, and the "
            "model then puts out NaN. Training diverged, or a cast to half precision overflowed.",
            "Go back to an earlier checkpoint: the true values cannot be recovered.",
        )


def _is_meant(tensor: Tensor, summary: Summary) -> bool:
    if summary.nans:
        return False
    leaf, shape = tensor.leaf.lower(), tensor.view.shape
    if not summary.positive_infinities and "weight" not in leaf:
        in_mask = _MASK.search(leaf) or (len(shape) > 1 and _MASK.search(tensor.name.lower()))
        only_zeros_besides = not summary.any_finite_nonzero and len(shape) > 1
        if in_mask or only_zeros_besides:
            return True
    if _LEARNT.search(leaf):
        return False
    return bool(_BOUND.search(leaf) or (len(shape) <= 1 and _RECORD.search(tensor.key.lower())))


RULE = Rule(
    "non-finite",
    check,
    summary="A tensor holds NaN or infinity",
    what="Every floating and complex value is examined. Infinities that are meant raise no alarm: "
    "-inf in a mask (by its name, or because all else is zero), bounds such as an observer's "
    "`min_val`, and records such as a best loss. A NaN is never meant.",
    consequence="The file loads. Whatever passes through the tensor becomes NaN.",
    example='state["fc.weight"][0, 0] = float("nan")\n'
    "model.load_state_dict(state)  # All keys matched",
    repair="None: any value put in its place would be invented.",
    symptoms=("probability tensor contains either", "loss is nan", "returned nan values"),
)
