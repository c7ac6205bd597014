"""The keys of a file and of a model that no claim has accounted for yet."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass

from checkpoint_doctor.core.index import Form, Tensor
from checkpoint_doctor.core.model import Model, ModelIndex, Trial
from checkpoint_doctor.core.steps import Term
from checkpoint_doctor.core.values import Values
from checkpoint_doctor.matching.claims import Claim, Move, Pair, Rearrange
from checkpoint_doctor.matching.weights import Weights


@dataclass(slots=True, init=False)
class KeyLedger:
    """A key is open until a claim accounts for it. Names are those after the proved renames."""

    model: ModelIndex
    # Gives a freshly built model's values, if it has any.
    builder: Model
    weights: Weights
    trial: Trial
    # None under `--fast`.
    values: Values | None
    # Whether the loaders of the file's format make up for an absent tied key.
    ties_are_restored: bool
    names: dict[Tensor, str]
    # The file's open tensors, in its order, and those of them that the loader has no place for.
    held: dict[str, Tensor]
    extra: dict[str, Tensor]
    # The model's open keys that the file lacks, in the model's order.
    missing: dict[str, None]
    # The open keys on both sides to whose shape the loader objects.
    mismatched: set[str]
    # Open entries that the loader has no place for, and that are not tensors of the file.
    other_entries: dict[str, None]

    def __init__(
        self,
        model: Model,
        weights: Weights,
        names: dict[Tensor, str],
        trial: Trial,
        values: Values | None,
        *,
        ties_are_restored: bool,
    ) -> None:
        self.model, self.builder, self.weights = model.index, model, weights
        self.trial, self.values, self.names = trial, values, names
        self.ties_are_restored = ties_are_restored
        self.held = {name: tensor for tensor, name in names.items()}
        self.extra = {name: t for name, t in self.held.items() if name in trial.unexpected}
        in_order = (*self.model.tensors, *sorted(trial.missing)) if trial.missing else ()
        self.missing = {name: None for name in in_order if name in trial.missing}
        self.mismatched = set(trial.mismatched)
        self.other_entries = dict.fromkeys(sorted(trial.unexpected - self.held.keys()))

    def pairs(self) -> list[Pair]:
        """Return the open tensors that the model has under the same name."""
        wanted = self.model.tensors
        return [Pair(tensor, wanted[name]) for name, tensor in self.held.items() if name in wanted]

    def misfits(self) -> list[Pair]:
        """Return those of them to whose shape the loader objects."""
        pairs = self.pairs() if self.mismatched else ()
        return [pair for pair in pairs if pair.wanted.name in self.mismatched]

    def foreign(self) -> dict[str, Tensor]:
        """Return the open tensors that the model lacks, whether or not its loader minds them."""
        return {name: t for name, t in self.held.items() if name not in self.model.tensors}

    def move(self, sources: Iterable[str], targets: dict[str, Term]) -> Move:
        """Replace the file's `sources` by `targets`. Without targets, they are dropped."""
        return Move(tuple(self.held[n] for n in sources), tuple(targets), tuple(targets.values()))

    def rearranged(self, source: str, target: str, how: Rearrange = lambda same: same) -> Move:
        """Give one tensor another name, or its elements other places."""
        tensor = self.held[source]
        return Move((tensor,), (target,), (how(tensor.key),), same=True, rearrange=how)

    def stuck(self, names: Iterable[str]) -> tuple[Move, ...]:
        """Account for keys of either side, without a way to mend them."""
        return tuple(
            Move((self.held[name],), ()) if name in self.held else Move((), (name,))
            for name in names
        )

    def are_dense(self, names: Iterable[str]) -> bool:
        """Tell whether the file has all these tensors, in a form that formulas can read."""
        return all(name in self.held and self.held[name].form is Form.DENSE for name in names)

    def close(self, names: Iterable[str]) -> None:
        for name in names:
            self.held.pop(name, None)
            self.extra.pop(name, None)
            self.missing.pop(name, None)
            self.other_entries.pop(name, None)
            self.mismatched.discard(name)

    def settle(self, claim: Claim) -> None:
        for move in claim.moves:
            self.close([*(self.names[tensor] for tensor in move.sources), *move.targets])
        if claim.action is not None:
            # A key that is tied to one of these gets its values once they are in place.
            wanted = self.model.tensors
            memories = {
                wanted[n].memory for move in claim.moves for n in move.targets if n in wanted
            }
            self.close([n for n in self.missing if n in wanted and wanted[n].memory in memories])
        if claim.covers_rest:
            self.close([*self.extra, *self.missing, *self.other_entries])


Convention = Callable[[KeyLedger], Iterable[Claim]]
