"""A claim: one cause, the keys on both sides that it accounts for, and how to mend it."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import NamedTuple

from checkpoint_doctor.core.findings import Severity
from checkpoint_doctor.core.index import Tensor
from checkpoint_doctor.core.model import ModelTensor
from checkpoint_doctor.core.steps import Term
from checkpoint_doctor.core.ways import Cost, Way
from checkpoint_doctor.matching.mismatch import Mismatch

# Given the formula of a tensor, returns the formula of its values in another arrangement.
Rearrange = Callable[[Term], Term]


class Pair(NamedTuple):
    tensor: Tensor
    wanted: ModelTensor


class Move(NamedTuple):
    """Tensors of the file that give way to keys of the model. Either side may be empty."""

    sources: tuple[Tensor, ...]
    targets: tuple[str, ...]
    # One for each target. None at all if they cannot be made.
    formulas: tuple[Term, ...] = ()
    # The one source and the one target are the same parameter, whatever else differs.
    same: bool = False
    # What is done to it, if that only moves its elements, so that an optimizer's state can follow.
    rearrange: Rearrange | None = None

    def stays(self, names: Mapping[Tensor, str]) -> bool:
        """Tell whether it changes one tensor under the name that it has."""
        return self.same and self.targets == (names[self.sources[0]],)


@dataclass(frozen=True, slots=True, kw_only=True)
class Claim:
    # The rule that reports it.
    rule: str
    moves: tuple[Move, ...]
    facts: Mismatch
    severity: Severity = Severity.ERROR
    # What the repair does, in the past tense. Without one, there is no repair.
    action: str | None = None
    cost: Cost = Cost.NOTHING
    ways: tuple[Way, ...] = ()
    # Old and new names of entries that are not tensors, such as `_extra_state`.
    entry_renames: tuple[tuple[str, str], ...] = ()
    # Whether it stands for every other missing and unexpected key too, until it is mended.
    covers_rest: bool = False
    # Whether it is the cause of an error that the loader raises in words of its own.
    explains_error: bool = False
