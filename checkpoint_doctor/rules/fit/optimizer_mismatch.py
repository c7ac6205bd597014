"""Optimizer state that belongs to other parameters than the model's."""

from collections import Counter
from collections.abc import Iterator

from checkpoint_doctor.core.findings import Severity, Side
from checkpoint_doctor.core.index import Optimizer, Tensor
from checkpoint_doctor.core.model import ModelTensor
from checkpoint_doctor.core.text import count_text, list_text
from checkpoint_doctor.matching.fit import Fit
from checkpoint_doctor.matching.optimizers import by_position, optimizer_state, parameters_of
from checkpoint_doctor.rules.interface import Diagnosis, Rule, Subject, keys_of
from checkpoint_doctor.rules.training.optimizer_owner import foreign_optimizers

_HINT = "Build the model and the optimizer as they were, or resume with a fresh optimizer."
_SIZE_SYMPTOM = '"loaded state dict contains a parameter group that doesn\'t match the size"'


def check(subject: Subject) -> Iterator[Diagnosis]:
    yield from foreign_optimizers(subject)
    fit = subject.fit
    if fit is None or not fit.shares_any_tensor:
        return
    chosen, state = set(subject.tensors), optimizer_state(subject.checkpoint)
    own = set(fit.weights.tensors.values())
    beside = [t for t in subject.checkpoint.tensors if t not in own and t not in state]
    counts = [sum(map(len, optimizer.groups)) for optimizer in subject.checkpoint.optimizers]
    # A generator and its discriminator each have their own.
    if len(counts) > 1 and sum(counts) == len(parameters_of(fit.model)):
        return
    for optimizer in subject.checkpoint.optimizers:
        largest: dict[str, Tensor] = {}
        for tensor, (path, parameter_id) in state.items():
            known = largest.get(parameter_id)
            if (
                path == optimizer.path
                and tensor.view.shape
                and (not known or tensor.view.numel > known.view.numel)
            ):
                largest[parameter_id] = tensor
        verdict = _judge(optimizer, largest, fit, beside)
        if verdict is not None and chosen.issuperset(largest.values()):
            severity, problem, tensors = verdict
            # With several optimizers, one may well serve another model.
            severity = severity if len(subject.checkpoint.optimizers) == 1 else Severity.INFO
            message = f"The optimizer{optimizer.path and ' under '}{optimizer.path} {problem}"
            hint = (
                _HINT
                if severity is not Severity.INFO
                else "Build the optimizer as it was to resume."
            )
            yield Diagnosis(severity, Side.PAIR, keys_of(tensors), message, hint)


def _judge(
    optimizer: Optimizer, largest: dict[str, Tensor], fit: Fit, beside: list[Tensor]
) -> tuple[Severity, str, list[Tensor]] | None:
    """`beside` are the file's other tensors, such as a decoder's that was trained jointly."""
    owners, parameters = by_position(optimizer, fit.model), parameters_of(fit.model)
    if owners is not None:
        return _judge_order(optimizer, largest, owners, fit)
    count = sum(map(len, optimizer.groups))
    grouping = ""
    if len(optimizer.groups) > 1:
        grouping = (
            f" in {len(optimizer.groups)} groups (of "
            f"{list_text(str(len(g)) for g in optimizer.groups)})"
        )
    problem = f"has {count_text(count, 'parameter')}{grouping}, and the model {len(parameters)}."
    foreign = Counter(t.view.shape for t in largest.values()) - Counter(
        p.shape or () for p in parameters
    )
    shapes_beside = Counter(tensor.view.shape for tensor in beside)
    if 0 < count - len(parameters) <= len(beside) and foreign <= shapes_beside:
        return Severity.INFO, f"{problem} The file has other tensors that would be the rest.", []
    if count > len(parameters) or (foreign and count != len(parameters)):
        return (
            Severity.WARNING,
            f"{problem} The parameter count changed, so resuming fails with {_SIZE_SYMPTOM}.",
            [],
        )
    return Severity.INFO, f"{problem} One made from model.parameters() would refuse this state.", []


def _judge_order(
    optimizer: Optimizer, largest: dict[str, Tensor], owners: dict[str, ModelTensor], fit: Fit
) -> tuple[Severity, str, list[Tensor]] | None:
    names = [owner.name for owner in owners.values()]
    known = set(names)
    saved = [optimizer.names.get(parameter_id, "") for parameter_id in owners]
    if set(saved) != known and fit.weights.group.modules is not None:
        # A state dict that still has its `_metadata` lists parameters in the saved model's order.
        saved = [pair.wanted.name for pair in fit.pairs if pair.wanted.name in known]
    odd = [
        t for i, t in largest.items() if i in owners and owners[i].shape not in (None, t.view.shape)
    ]
    permuted = Counter(t.view.shape for t in largest.values()) <= Counter(
        o.shape for o in owners.values()
    )
    if (odd and permuted) or (set(saved) == known and saved != names and largest):
        problem = (
            "lists the parameters in another order than the model. One made from "
            "model.parameters() loads it, and gives each moment to the wrong parameter."
        )
        return Severity.WARNING, problem, odd
    # Factored optimizers such as Adafactor keep state of other shapes by design.
    resized = [
        tensor for tensor in odd if tensor.name in ("exp_avg", "exp_avg_sq", "momentum_buffer")
    ]
    if resized:
        return (
            Severity.WARNING,
            "has state of other shapes than the parameters. It loads, and the first step fails.",
            resized,
        )
    return None


RULE = Rule(
    "optimizer-mismatch",
    check,
    summary="The optimizer's parameters changed in count, groups or order",
    symptoms=("parameter group that doesn't match", "different number of parameter groups"),
    needs_model=True,
)
