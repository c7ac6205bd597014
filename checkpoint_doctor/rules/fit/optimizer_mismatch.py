"""Optimizer state that belongs to other parameters than the model's."""

from collections import Counter
from collections.abc import Iterator
from enum import StrEnum, auto

from checkpoint_doctor.core.facts import Facts, Reader, Words
from checkpoint_doctor.core.findings import Severity, Side
from checkpoint_doctor.core.index import Optimizer, Tensor
from checkpoint_doctor.core.model import ModelTensor
from checkpoint_doctor.core.text import count_text, list_text
from checkpoint_doctor.matching.fit import Fit
from checkpoint_doctor.matching.optimizers import by_position, optimizer_state, parameters_of
from checkpoint_doctor.rules.interface import Diagnosis, Rule, Subject, keys_of
from checkpoint_doctor.rules.training.optimizer_owner import foreign_optimizers


class StateDifference(StrEnum):
    # No optimizer over the model's parameters can take it.
    COUNT = auto()
    # It is over some of the parameters, or in several groups.
    SELECTION = auto()
    # It has more parameters, and the file has other tensors of their shapes.
    FURTHER_TENSORS = auto()
    ORDER = auto()
    SHAPES = auto()


class OptimizerDiffers(Facts):
    """The optimizer under `place`, with groups of these sizes, differs from the model."""

    rules = ("optimizer-mismatch",)
    place: str
    difference: StateDifference
    group_sizes: tuple[int, ...]
    model_count: int

    def words(self, reader: Reader) -> Words:
        sizes = self.group_sizes
        groups = f" in {len(sizes)} groups (of {list_text(map(str, sizes))})" if sizes[1:] else ""
        has = (
            f"has {count_text(sum(sizes), 'parameter')}{groups}, and the model {self.model_count}."
        )
        problem = {
            StateDifference.COUNT: f"{has} Resuming fails on loading the state.",
            StateDifference.SELECTION: f"{has} One made from model.parameters() would refuse it.",
            StateDifference.FURTHER_TENSORS: f"{has} The file's other tensors fit the rest.",
            StateDifference.ORDER: "lists the parameters in another order than the model. One made "
            "from model.parameters() loads it, and gives each moment to the wrong parameter.",
            StateDifference.SHAPES: "has state of other shapes than the parameters. It loads, and "
            "the first step fails.",
        }[self.difference]
        return Words(
            f"The optimizer{self.place and ' under '}{self.place} {problem}",
            "To resume, build the optimizer over the same parameters, or start a fresh one.",
        )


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
            difference, tensors = verdict
            # With several optimizers, one may well serve another model.
            is_usual = len(counts) > 1 or difference in (
                StateDifference.SELECTION,
                StateDifference.FURTHER_TENSORS,
            )
            facts = OptimizerDiffers(
                place=optimizer.path,
                difference=difference,
                group_sizes=tuple(map(len, optimizer.groups)),
                model_count=len(parameters_of(fit.model)),
            )
            severity = Severity.INFO if is_usual else Severity.WARNING
            yield Diagnosis(severity, Side.PAIR, keys_of(tensors), facts=facts)


def _judge(
    optimizer: Optimizer, largest: dict[str, Tensor], fit: Fit, beside: list[Tensor]
) -> tuple[StateDifference, list[Tensor]] | None:
    """`beside` are the file's other tensors, such as a decoder's that was trained jointly."""
    owners, parameters = by_position(optimizer, fit.model), parameters_of(fit.model)
    if owners is not None:
        return _judge_order(optimizer, largest, owners, fit)
    count = sum(map(len, optimizer.groups))
    foreign = Counter(t.view.shape for t in largest.values()) - Counter(
        p.shape or () for p in parameters
    )
    shapes_beside = Counter(tensor.view.shape for tensor in beside)
    if 0 < count - len(parameters) <= len(beside) and foreign <= shapes_beside:
        return StateDifference.FURTHER_TENSORS, []
    if count > len(parameters) or (foreign and count != len(parameters)):
        return StateDifference.COUNT, []
    return StateDifference.SELECTION, []


def _judge_order(
    optimizer: Optimizer, largest: dict[str, Tensor], owners: dict[str, ModelTensor], fit: Fit
) -> tuple[StateDifference, list[Tensor]] | None:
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
        return StateDifference.ORDER, odd
    # Factored optimizers such as Adafactor keep state of other shapes by design.
    resized = [
        tensor for tensor in odd if tensor.name in ("exp_avg", "exp_avg_sq", "momentum_buffer")
    ]
    return (StateDifference.SHAPES, resized) if resized else None


RULE = Rule(
    "optimizer-mismatch",
    check,
    summary="The optimizer's parameters changed in count, groups or order",
    symptoms=("parameter group that doesn't match", "different number of parameter groups"),
    needs_model=True,
)
