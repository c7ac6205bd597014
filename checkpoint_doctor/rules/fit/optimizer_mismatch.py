"""Optimizer state that belongs to other parameters than the model's."""

from collections import Counter
from collections.abc import Iterator

from checkpoint_doctor.core.findings import Severity, Side
from checkpoint_doctor.core.index import Optimizer, Tensor
from checkpoint_doctor.core.layout import Dims
from checkpoint_doctor.matching.fit import Fit
from checkpoint_doctor.matching.optimizers import by_position, optimizer_state, parameters_of
from checkpoint_doctor.rules.interface import Diagnosis, Rule, Subject, keys_of
from checkpoint_doctor.rules.training.optimizer_fit import (
    OptimizerDiffers,
    StateDifference,
    misplaced,
    states_of,
    stored_shape,
)
from checkpoint_doctor.rules.training.optimizer_owner import foreign_optimizers


def check(subject: Subject) -> Iterator[Diagnosis]:
    yield from foreign_optimizers(subject)
    fit = subject.fit
    if fit is None or not fit.shares_any_tensor:
        return
    chosen, state = set(subject.tensors), optimizer_state(subject.checkpoint)
    weights = set(fit.weights.tensors.values())
    beside = [t for t in subject.checkpoint.tensors if t not in weights and t not in state]
    counts = [sum(map(len, optimizer.groups)) for optimizer in subject.checkpoint.optimizers]
    # A generator and its discriminator each have their own.
    if len(counts) > 1 and sum(counts) == len(parameters_of(fit.model)):
        return
    for optimizer in subject.checkpoint.optimizers:
        states = states_of(subject.checkpoint, optimizer)
        shapes = {
            i: shape for i, entry in states.items() if (shape := stored_shape(entry)) is not None
        }
        largest = {
            i: max(entry.values(), key=lambda t: t.view.numel) for i, entry in states.items()
        }
        verdict = _judge(optimizer, shapes, fit, beside)
        if verdict is not None and chosen.issuperset(largest.values()):
            difference, odd = verdict
            # With several optimizers, one may well serve another model.
            is_usual = len(counts) > 1 or difference in (
                StateDifference.SELECTION,
                StateDifference.FURTHER_TENSORS,
            )
            facts = OptimizerDiffers(
                place=optimizer.path,
                difference=difference,
                group_sizes=tuple(map(len, optimizer.groups)),
                against="model",
                expected_sizes=(len(parameters_of(fit.model)),),
                shapes=tuple(dict.fromkeys(shapes[i] for i in odd)),
            )
            severity = Severity.INFO if is_usual else Severity.WARNING
            yield Diagnosis(severity, Side.PAIR, keys_of(largest[i] for i in odd), facts)


def _judge(
    optimizer: Optimizer, shapes: dict[str, Dims], fit: Fit, beside: list[Tensor]
) -> tuple[StateDifference, list[str]] | None:
    """Return the ids whose state does not fit too. `beside` are the file's other tensors."""
    owners, parameters = by_position(optimizer, fit.model), parameters_of(fit.model)
    if owners is not None:
        ids, names = list(owners), [owner.name for owner in owners.values()]
        saved = _saved_order(optimizer, names, fit) if shapes else names
        wanted = [owner.shape for owner in owners.values()]
        found = misplaced([shapes.get(i) for i in ids], wanted, saved, names)
        return None if found is None else (found[0], [ids[at] for at in found[1]])
    count = sum(map(len, optimizer.groups))
    foreign = Counter(shapes.values()) - Counter(p.shape or () for p in parameters)
    shapes_beside = Counter(tensor.view.shape for tensor in beside)
    if 0 < count - len(parameters) <= len(beside) and foreign <= shapes_beside:
        return StateDifference.FURTHER_TENSORS, []
    if count > len(parameters) or (foreign and count != len(parameters)):
        return StateDifference.COUNT, []
    return StateDifference.SELECTION, []


def _saved_order(optimizer: Optimizer, names: list[str], fit: Fit) -> list[str]:
    saved, known = [optimizer.names.get(i, "") for i in optimizer.groups[0]], set(names)
    if set(saved) == known or fit.weights.group.modules is None:
        return saved
    # A state dict that still has its `_metadata` lists parameters in the saved model's order.
    return [pair.wanted.name for pair in fit.pairs if pair.wanted.name in known]


RULE = Rule(
    "optimizer-mismatch",
    check,
    summary="The optimizer's parameters changed in count, groups or order",
    symptoms=("parameter group that doesn't match", "different number of parameter groups"),
    needs_model=True,
)
