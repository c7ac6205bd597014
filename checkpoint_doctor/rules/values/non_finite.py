"""NaN and infinity where numbers should be."""

from collections.abc import Iterator
from typing import Literal

from checkpoint_doctor.core.facts import Facts, Reader, Words
from checkpoint_doctor.core.findings import Severity, Side
from checkpoint_doctor.core.index import Checkpoint, Tensor
from checkpoint_doctor.core.model import ModelTensor
from checkpoint_doctor.core.text import count_text, list_text
from checkpoint_doctor.core.values import Summary
from checkpoint_doctor.matching.optimizers import optimizer_state
from checkpoint_doctor.matching.state_owners import SECOND_MOMENTS, owners_text, state_owners
from checkpoint_doctor.matching.weights import locate_weights
from checkpoint_doctor.rules.interface import Diagnosis, Rule, Subject, keys_of
from checkpoint_doctor.rules.values import known_names as names

_Holder = Literal["weights", "records", "optimizer", "second-moments"]


class NonFiniteValues(Facts):
    """These tensors hold NaN or infinity. `holder` says what kind of tensors they are."""

    rules = ("non-finite",)
    told_apart_by = ("holder",)
    holder: _Holder
    nans: int
    infinities: int
    # For an optimizer's state: the layers that each key may belong to.
    owners: tuple[tuple[str, ...], ...]

    def words(self, reader: Reader) -> Words:
        counts = [count_text(self.nans, "NaN")] if self.nans else []
        if self.infinities:
            counts.append(count_text(self.infinities, "infinity", "infinities"))
        counted = list_text(counts)
        if self.holder == "records":
            return Words(
                f"Records beside the weights hold {counted}.", "Nothing to do for loading."
            )
        if self.holder == "weights":
            return Words(
                f"The values include {counted}. The file loads without complaint.",
                "Go back to an earlier checkpoint: the true values cannot be recovered.",
            )
        effect = (
            "Updates are divided by this second moment, so they stall for good."
            if self.holder == "second-moments"
            else "The next step after resuming spreads that to the weights."
        )
        return Words(
            f"An optimizer's state includes {counted}. {effect}{owners_text(self.owners)}",
            "Resume from an earlier checkpoint, or from these weights with a new optimizer.",
        )


def check(subject: Subject) -> Iterator[Diagnosis]:
    found = {tensor: summary for tensor, summary in subject.summaries.items() if not summary.finite}
    in_model = subject.fit.partners() if found and subject.fit else {}
    found = {t: s for t, s in found.items() if not _is_intended(t, s, in_model.get(t))}
    others = [tensor for tensor in found if tensor not in in_model]
    records = {tensor: found.pop(tensor) for tensor in _beside_the_weights(subject, others)}
    if found and optimizer_state(subject.checkpoint).keys() >= found.keys():
        yield _in_an_optimizer(subject.checkpoint, found)
    elif found:
        yield Diagnosis(Severity.ERROR, Side.FILE, keys_of(found), facts=_facts("weights", found))
    if records:
        facts = _facts("records", records)
        yield Diagnosis(Severity.INFO, Side.FILE, keys_of(records), facts=facts)


def _in_an_optimizer(checkpoint: Checkpoint, found: dict[Tensor, Summary]) -> Diagnosis:
    stalls = all(t.name in SECOND_MOMENTS and not summary.nans for t, summary in found.items())
    weights = locate_weights(checkpoint, None, None).tensors
    owners = state_owners(checkpoint, weights, in_model_order=checkpoint.pickle is not None)
    facts = _facts("second-moments" if stalls else "optimizer", found)
    facts = facts.replace(owners=tuple(owners[tensor.key] for tensor in found))
    return Diagnosis(Severity.ERROR, Side.FILE, keys_of(found), facts=facts)


def _facts(holder: _Holder, found: dict[Tensor, Summary]) -> NonFiniteValues:
    return NonFiniteValues(
        holder=holder,
        nans=sum(summary.nans for summary in found.values()),
        infinities=sum(s.positive_infinities + s.negative_infinities for s in found.values()),
        owners=(),
    )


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


def _is_intended(tensor: Tensor, summary: Summary, wanted: ModelTensor | None) -> bool:
    if summary.nans or tensor.requires_grad:
        return False
    # A frozen parameter may be a constant, such as a mask, but then it has no learnt numbers.
    is_parameter = wanted is not None and wanted.parameter and wanted.role_is_known
    if wanted and is_parameter and (wanted.trainable or summary.any_finite_nonzero):
        return False
    return _name_allows_infinity(tensor, summary)


def _name_allows_infinity(tensor: Tensor, summary: Summary) -> bool:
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
