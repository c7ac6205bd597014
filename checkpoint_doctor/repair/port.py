"""Turns a formula for each tensor of a new model into one round of steps."""

from collections.abc import Iterator, Mapping, Sequence
from math import prod

from checkpoint_doctor.core.index import Checkpoint
from checkpoint_doctor.core.steps import (
    Action,
    Step,
    Term,
    compute,
    groups_sharing_keys,
    keys_read,
    rename,
)
from checkpoint_doctor.repair.bind import bind


def port_steps(formulas: Mapping[str, Term]) -> Iterator[Step]:
    """Targets that read the same key share a step, so that each key is taken once."""
    for group in groups_sharing_keys({target: keys_read(t) for target, t in formulas.items()}):
        first = formulas[group[0]]
        if len(group) > 1 or not isinstance(first, str):
            yield compute({target: formulas[target] for target in group})
        elif first != group[0]:
            yield rename(first, group[0])


def partly_read(checkpoint: Checkpoint, steps: Sequence[Step]) -> list[str]:
    """Return the keys of the steps that make fewer values than they use up."""
    tensors, cut = {tensor.key: tensor for tensor in checkpoint.tensors}, list[str]()
    for step in steps:
        if step.action is Action.COMPUTE and step.sources:
            made = (bind(term, tensors.__getitem__, {}) for term in set(step.formulas))
            used = sum(tensors[key].view.numel for key in step.sources)
            cut += step.sources if sum(prod(operand.shape) for operand in made) < used else ()
    return cut
