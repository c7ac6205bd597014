"""Judges an optimizer's state against parameters: a model's, a file's or a live optimizer's."""

from collections import Counter
from collections.abc import Mapping, Sequence
from enum import StrEnum, auto
from typing import Literal

from checkpoint_doctor.core.facts import Facts, Reader, Words
from checkpoint_doctor.core.index import Checkpoint, Optimizer, Tensor
from checkpoint_doctor.core.layout import Dims
from checkpoint_doctor.core.text import count_text, dims_text, list_text
from checkpoint_doctor.matching.optimizers import optimizer_state

# The states that are known to have their parameter's shape.
MOMENTS = (
    *("exp_avg", "exp_avg_sq", "exp_inf", "momentum_buffer", "square_avg", "sum", "ax", "prev"),
    "state1",
)


class StateDifference(StrEnum):
    # No optimizer over these parameters can take it.
    COUNT = auto()
    # It is over some of the parameters, or in several groups.
    SELECTION = auto()
    # It has more parameters, and the file has other tensors of their shapes.
    FURTHER_TENSORS = auto()
    ORDER = auto()
    SHAPES = auto()


class OptimizerDiffers(Facts):
    """Saved state, in groups of these sizes, differs from the parameters of `against`."""

    rules = ("optimizer-mismatch",)
    told_apart_by = ("against",)
    file: str = ""
    place: str = ""
    difference: StateDifference
    group_sizes: tuple[int, ...]
    against: Literal["model", "weights", "optimizer"]
    expected_sizes: tuple[int, ...]
    # The shapes of the states that have no parameter, or not theirs.
    shapes: tuple[Dims, ...] = ()

    def words(self, reader: Reader) -> Words:
        where = f" in {self.file}" if self.file else ""
        where += f" under {self.place}" if self.place else ""
        has = (
            f"has {_sizes_text(self.group_sizes)}, and the {self.against} "
            f"{_sizes_text(self.expected_sizes)}."
        )
        refused = "One made from model.parameters() would refuse it."
        if self.against == "weights":
            refused = "The files cannot show whether the rest was frozen."
        problem = {
            StateDifference.COUNT: f"{has} Loading the state fails.",
            StateDifference.SELECTION: f"{has} {refused}",
            StateDifference.FURTHER_TENSORS: f"{has} The file's other tensors fit the rest.",
            StateDifference.ORDER: f"lists the parameters in another order than the "
            f"{self.against}, so a load gives their moments to the wrong ones.",
            StateDifference.SHAPES: f"has moments of {list_text(map(dims_text, self.shapes))}, "
            f"which do not fit the {self.against}. The load or the first step fails.",
        }[self.difference]
        return Words(
            f"The optimizer's state{where} {problem}",
            "To resume, build the optimizer over the same parameters, or start a fresh one.",
        )


def _sizes_text(sizes: Sequence[int]) -> str:
    groups = f" in {len(sizes)} groups (of {list_text(map(str, sizes), 8)})" if sizes[1:] else ""
    return count_text(sum(sizes), "parameter") + groups


def states_of(checkpoint: Checkpoint, optimizer: Optimizer) -> dict[str, dict[str, Tensor]]:
    """Return each parameter's state, by its id."""
    states: dict[str, dict[str, Tensor]] = {}
    for tensor, entry in optimizer_state(checkpoint).items():
        if entry.optimizer == optimizer.path:
            states.setdefault(entry.parameter_id, {})[tensor.name] = tensor
    return states


def parameter_shape(state: Mapping[str, Dims]) -> Dims | None:
    """Return the shape of the parameter that a state is for, if the state shows it."""
    if {"exp_avg_sq_row", "exp_avg_sq_col"} <= state.keys():
        return state["exp_avg_sq_row"] + state["exp_avg_sq_col"][-1:]
    return next((state[name] for name in MOMENTS if name in state), None)


def stored_shape(state: Mapping[str, Tensor]) -> Dims | None:
    return parameter_shape({name: tensor.view.shape for name, tensor in state.items()})


def misplaced(
    saved: Sequence[Dims | None],
    expected: Sequence[Dims | None],
    saved_names: Sequence[str],
    own_names: Sequence[str],
) -> tuple[StateDifference, dict[int, Dims]] | None:
    """A load pairs states and parameters by position. Return the saved shapes that do not fit."""
    known = {at: shape for at, shape in enumerate(saved) if shape is not None}
    odd = {at: shape for at, shape in known.items() if expected[at] not in (None, shape)}
    is_permuted = bool(odd) and Counter(known.values()) <= Counter(expected)
    if is_permuted or (saved_names != own_names and sorted(saved_names) == sorted(own_names)):
        return StateDifference.ORDER, odd
    return (StateDifference.SHAPES, odd) if odd else None
