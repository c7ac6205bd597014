"""NaN and infinity where numbers should be."""

import re
from collections.abc import Collection, Iterator

from checkpoint_doctor.core.findings import Severity, Side
from checkpoint_doctor.core.index import Tensor
from checkpoint_doctor.core.text import count_text, list_text
from checkpoint_doctor.core.values import Summary
from checkpoint_doctor.matching.optimizers import optimizer_state
from checkpoint_doctor.matching.weights import locate_weights
from checkpoint_doctor.rules.interface import Diagnosis, Rule, Subject, keys_of

_LEARNT = re.compile(
    r"(weight|token|emb|proj)(?!\w*mask$)|bias$|running_(mean|var)|exp_avg|momentum"
)
_TUNED = re.compile(r"alpha|beta|gamma|sigma|tau|temp|scale|gain|^[a-z]$")
_MASK = re.compile(r"mask|alibi|causal|attn_bias|attention_bias|attn\.bias")
_LOGARITHM = re.compile(r"(^|_)(log|logits?|priors?|transitions?)(_|$)")
_BOUND = re.compile(
    r"(^|[._])(min|max|low|high|lower|upper|bound(s|aries)?|limits?|thresh(old)?|clip|bucket|bin"
    r"|edge)(_|s?$)"
)
_RECORD = re.compile(r"best|loss|score|metric|kth_value|callbacks/")


def check(subject: Subject) -> Iterator[Diagnosis]:
    found = {t: s for t, s in subject.summaries.items() if not s.finite and not _is_meant(t, s)}
    records = {tensor: found.pop(tensor) for tensor in _beside_the_weights(subject, list(found))}
    if found:
        yield Diagnosis(
            Severity.ERROR,
            Side.FILE,
            keys_of(found),
            f"The values include {_counted(found.values())}. The file loads without complaint, and "
            "the model then puts out NaN. Training diverged, or a cast to half precision "
            "overflowed.",
            "Go back to an earlier checkpoint: the true values cannot be recovered.",
        )
    if records:
        message = f"Records beside the weights hold {_counted(records.values())}."
        hint = "Nothing to do, unless it shows that training diverged."
        yield Diagnosis(Severity.INFO, Side.FILE, keys_of(records), message, hint)


def _counted(summaries: Collection[Summary]) -> str:
    nans = sum(summary.nans for summary in summaries)
    infinities = sum(s.positive_infinities + s.negative_infinities for s in summaries)
    counts = [count_text(nans, "NaN")] * bool(nans)
    return list_text(counts + [count_text(infinities, "infinity", "infinities")] * bool(infinities))


def _beside_the_weights(subject: Subject, tensors: list[Tensor]) -> list[Tensor]:
    """Return the metrics in a trainer's dict: scalars and vectors outside of every state dict."""
    if not tensors or not locate_weights(subject.checkpoint, None, None).path:
        return []
    state = optimizer_state(subject.checkpoint)
    holders = {
        t.group for t in subject.checkpoint.tensors if len(t.view.shape) > 1 or "." in t.name
    }
    return [
        tensor
        for tensor in tensors
        if tensor.group not in holders
        and tensor not in state
        and not tensor.requires_grad
        and not _LEARNT.search(tensor.key.lower())
    ]


def _is_meant(tensor: Tensor, summary: Summary) -> bool:
    if summary.nans:
        return False
    leaf, shape = tensor.leaf.lower(), tensor.view.shape
    learnt = _LEARNT.search(leaf.removesuffix("bias"))
    if not summary.positive_infinities and not learnt:
        in_mask = _MASK.search(leaf) or (len(shape) > 1 and _MASK.search(tensor.name.lower()))
        only_zeros_besides = not summary.any_finite_nonzero and len(shape) > 1
        if in_mask or only_zeros_besides or _LOGARITHM.search(leaf):
            return True
    if _LEARNT.search(leaf):
        return False
    # `val_loss.value` is a record, but `score_head.gamma` is learnt.
    is_record = len(shape) <= 1 and _RECORD.search(tensor.key.lower()) and not _TUNED.search(leaf)
    return bool(_BOUND.search(leaf) or is_record)


RULE = Rule(
    "non-finite",
    check,
    summary="A tensor holds NaN or infinity",
    what="Every floating and complex value is examined. Infinities that are meant raise no alarm: "
    "-inf in a mask or a logarithm, bounds such as an observer's `min_val`, and records such as a "
    "best loss. These are told by their names. A NaN in a trainer's metrics is an info.",
    consequence="The file loads. Whatever passes through the tensor becomes NaN.",
    example='state["fc.weight"][0, 0] = float("nan")\n'
    "model.load_state_dict(state)  # All keys matched",
    repair="None: any value put in its place would be invented.",
    symptoms=("probability tensor contains either", "loss is nan", "returned nan values"),
)
