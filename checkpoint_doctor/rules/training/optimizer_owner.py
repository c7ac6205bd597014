"""Holds an optimizer's state against the weights that were saved with it.

A trainer groups and freezes parameters as it likes, so order tells nothing here. But every state
needs a parameter of its shape, and no parameter has two.
"""

from collections import Counter
from collections.abc import Iterator
from math import prod

from checkpoint_doctor.core.bundle import Role
from checkpoint_doctor.core.dtypes import Kind
from checkpoint_doctor.core.findings import Severity, Side
from checkpoint_doctor.core.index import Checkpoint, Tensor
from checkpoint_doctor.core.layout import Dims
from checkpoint_doctor.matching.optimizers import optimizer_state, parameters_of
from checkpoint_doctor.rules.interface import Diagnosis, Subject
from checkpoint_doctor.rules.training.optimizer_fit import (
    OptimizerDiffers,
    StateDifference,
    states_of,
    stored_shape,
)
from checkpoint_doctor.rules.training.saved_state import intact, parts_of

_PARAMETERS = ("weight", "bias")


def foreign_optimizers(subject: Subject) -> Iterator[Diagnosis]:
    checkpoint = subject.checkpoint
    if checkpoint.piece is not None or any(defect.remedy for defect in checkpoint.defects):
        return
    holders = list(intact(checkpoint, Role.OPTIMIZER))
    if subject.resume and subject.fit is None:
        holders.append(("", checkpoint))
    found = [
        (name, holder, optimizer) for name, holder in holders for optimizer in holder.optimizers
    ]
    weights = _weights(checkpoint) if found else []
    for name, holder, optimizer in found if weights else ():
        if any(tensor.subclass for tensor in holder.tensors) or _is_flattened(holder):
            continue
        shapes = map(stored_shape, states_of(holder, optimizer).values())
        foreign = _without_weights(Counter(s for s in shapes if s is not None), weights, subject)
        facts = OptimizerDiffers(
            file=name,
            place=optimizer.path,
            difference=StateDifference.SHAPES if foreign else StateDifference.SELECTION,
            group_sizes=tuple(map(len, optimizer.groups)),
            against="weights",
            expected_sizes=(len(weights),),
            shapes=tuple(foreign),
        )
        if foreign:
            severity = Severity.ERROR if subject.resume else Severity.WARNING
            yield Diagnosis(severity, Side.FILE, (), facts)
        elif name and len(found) == 1:
            yield from _against_the_count(facts, weights, subject)


def _weights(checkpoint: Checkpoint) -> list[Tensor]:
    parts = parts_of(checkpoint, Role.FURTHER_MODEL) + parts_of(checkpoint, Role.OTHER_WEIGHTS)
    further = (part.checkpoint() for part in parts)
    state = optimizer_state(checkpoint)
    return [t for file in (checkpoint, *further) for t in file.tensors if t not in state]


def _is_flattened(holder: Checkpoint) -> bool:
    """DeepSpeed gives its optimizer one stretch of all parameters."""
    return any(
        optimizer.path.startswith("optimizer_state_dict/") for optimizer in holder.optimizers
    )


def _without_weights(
    shapes: Counter[Dims], weights: list[Tensor], subject: Subject
) -> Counter[Dims]:
    held = Counter(tensor.view.shape for tensor in weights)
    if subject.fit is not None:
        held |= Counter(p.shape or () for p in parameters_of(subject.fit.model))
    foreign, spare = shapes - held, held - shapes
    # transformers trains experts as one stack, and saves each by itself.
    if any("experts" in tensor.name for tensor in weights):
        foreign = Counter({shape: n for shape, n in foreign.items() if len(shape) != 3})
    # It also fuses, splits or transposes some weights on saving, which keeps their elements.
    return Counter() if _elements(foreign) == _elements(spare) else foreign


def _elements(shapes: Counter[Dims]) -> int:
    return sum(prod(shape) * count for shape, count in shapes.items())


def _against_the_count(
    facts: OptimizerDiffers, weights: list[Tensor], subject: Subject
) -> Iterator[Diagnosis]:
    """Every state has a place, but the optimizer may still be that of a smaller model."""
    fit, count = subject.fit, sum(facts.group_sizes)
    if fit is not None and len(fit.pairs) == len(weights):
        parameters = parameters_of(fit.model)
        trainable = sum(parameter.trainable for parameter in parameters)
        if count not in (trainable, len(parameters)):
            is_sure = count > len(parameters)
            facts = facts.replace(against="model", expected_sizes=(trainable,))
            severity = Severity.WARNING if is_sure or subject.resume else Severity.INFO
            yield Diagnosis(severity, Side.PAIR, (), facts=facts)
    elif subject.resume:
        learnt = {
            t.view for t in weights if t.view.dtype.kind is Kind.FLOAT and t.leaf in _PARAMETERS
        }
        if count < len(learnt) and not any("experts" in tensor.name for tensor in weights):
            facts = facts.replace(expected_sizes=(len(learnt),))
            yield Diagnosis(Severity.INFO, Side.FILE, (), facts)
