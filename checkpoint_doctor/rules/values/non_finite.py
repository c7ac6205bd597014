"""NaN and infinity where numbers should be."""

from collections.abc import Collection, Iterator

from checkpoint_doctor.core.findings import Severity, Side
from checkpoint_doctor.core.index import Checkpoint, Tensor
from checkpoint_doctor.core.model import ModelTensor
from checkpoint_doctor.core.text import count_text, list_text
from checkpoint_doctor.core.values import Summary
from checkpoint_doctor.matching.optimizers import optimizer_state
from checkpoint_doctor.matching.state_owners import SECOND_MOMENTS, state_owners, with_owners
from checkpoint_doctor.matching.weights import locate_weights
from checkpoint_doctor.rules.interface import Diagnosis, Rule, Subject, keys_of
from checkpoint_doctor.rules.values import known_names as names


def check(subject: Subject) -> Iterator[Diagnosis]:
    found = {tensor: summary for tensor, summary in subject.summaries.items() if not summary.finite}
    in_model = subject.fit.partners() if found and subject.fit else {}
    found = {t: s for t, s in found.items() if not _is_meant(t, s, in_model.get(t))}
    others = [tensor for tensor in found if tensor not in in_model]
    records = {tensor: found.pop(tensor) for tensor in _beside_the_weights(subject, others)}
    if found and optimizer_state(subject.checkpoint).keys() >= found.keys():
        yield _in_an_optimizer(subject.checkpoint, found)
    elif found:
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


def _in_an_optimizer(checkpoint: Checkpoint, found: dict[Tensor, Summary]) -> Diagnosis:
    stalls = all(t.name in SECOND_MOMENTS and not own.nans for t, own in found.items())
    message = f"An optimizer's state includes {_counted(found.values())}. " + (
        "A gradient was too large to square. The weights are sound, but updates are divided by "
        "this second moment, so they stall: the layer never learns again."
        if stalls
        else "The weights are sound, but the next step after resuming makes them NaN."
    )
    weights = locate_weights(checkpoint, None, None).tensors
    owners = state_owners(checkpoint, weights, in_model_order=checkpoint.pickle is not None)
    return Diagnosis(
        Severity.ERROR,
        Side.FILE,
        keys_of(found),
        with_owners(message, (owners[tensor.key] for tensor in found)),
        "Resume from an earlier checkpoint, or from these weights with a new optimizer, and clip "
        "the gradients.",
    )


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
        and not names.LEARNT.has(tensor.key.lower())
    ]


def _is_meant(tensor: Tensor, summary: Summary, wanted: ModelTensor | None) -> bool:
    if summary.nans or tensor.requires_grad:
        return False
    # A frozen parameter may be a constant, such as a mask, but then it has no learnt numbers.
    is_parameter = wanted is not None and wanted.parameter and wanted.role_is_known
    if wanted and is_parameter and (wanted.trainable or summary.any_finite_nonzero):
        return False
    return _is_named_as_meant(tensor, summary)


def _is_named_as_meant(tensor: Tensor, summary: Summary) -> bool:
    leaf, rank = tensor.leaf.lower(), len(tensor.view.shape)
    if not summary.positive_infinities and not names.LEARNT.has(leaf.removesuffix("bias")):
        in_mask = names.MASKS.has(leaf) or (rank > 1 and names.MASKS.has(tensor.name.lower()))
        only_zeros_besides = not summary.any_finite_nonzero and rank > 1
        if in_mask or only_zeros_besides or names.LOGARITHMS.has(leaf):
            return True
    if names.LEARNT.has(leaf):
        return False
    is_record = rank <= 1 and names.RECORDS.has(tensor.key.lower()) and not names.TUNED.has(leaf)
    return is_record or names.BOUNDS.has(leaf)


RULE = Rule(
    "non-finite",
    check,
    summary="A tensor holds NaN or infinity",
    symptoms=("probability tensor contains either", "loss is nan", "returned nan values"),
)
