"""Sorts every key of the file and of the model under one cause.

Proved renames come first. Then each convention in turn claims what it can explain of the keys that
are still open. Only what is left after the last is missing or unexpected.
"""

from collections.abc import Iterable
from dataclasses import dataclass, replace

from checkpoint_doctor.core.index import Tensor
from checkpoint_doctor.core.model import Described, Model, ModelIndex, ModelTensor, Trial
from checkpoint_doctor.core.values import Values
from checkpoint_doctor.core.ways import Cost
from checkpoint_doctor.matching.claims import Claim, Pair
from checkpoint_doctor.matching.ledger import Convention, KeyLedger
from checkpoint_doctor.matching.renames import rename_claims, settle_names, try_load
from checkpoint_doctor.matching.weights import Weights


@dataclass(frozen=True, slots=True, kw_only=True)
class Fit:
    model: ModelIndex
    weights: Weights
    # The loader's verdict once the proved renames are made, and each tensor's name by then.
    trial: Trial
    names: dict[Tensor, str]
    # The tensors that the model has under that name.
    pairs: tuple[Pair, ...]
    claims: tuple[Claim, ...]
    # What no claim accounts for.
    missing: tuple[str, ...]
    unexpected: tuple[Tensor, ...]
    has_fresh_values: bool
    # All of the model's tensors, unless `--only` narrows them.
    chosen_model_tensors: tuple[ModelTensor, ...]

    @property
    def shares_any_tensor(self) -> bool:
        """Without one, dropping and filling would leave nothing of the file."""
        wanted, moves = self.model.tensors, (move for claim in self.claims for move in claim.moves)
        return bool(self.pairs) or any(m.sources and wanted.keys() & m.targets for m in moves)

    def name_of(self, tensor: Tensor) -> str:
        return self.names.get(tensor, tensor.name)

    def partners(self) -> dict[Tensor, ModelTensor]:
        """Return the pairs, and the tensors that are taken for the model's under another name."""
        wanted, moves = self.model.tensors, (move for claim in self.claims for move in claim.moves)
        moved = {
            m.sources[0]: wanted[m.targets[0]] for m in moves if m.same and m.targets[0] in wanted
        }
        return dict(self.pairs) | moved


def fit_weights(
    weights: Weights,
    model: Model,
    values: Values | None,
    *,
    ties_are_restored: bool = False,
    conventions: Iterable[Convention] | None = None,
) -> Fit:
    # A run without a model need not wait for these.
    from checkpoint_doctor.matching.conventions.registry import CONVENTIONS

    index, as_saved = model.index, try_load(model, weights, {})
    if as_saved.predicted and index.saved_as and _has_saved_names(weights, index.saved_as, index):
        # The loader fuses or renames tensors, and gave up. Only the names in its files can say why.
        outline = replace(index, tensors=index.saved_as, saved_as=None)
        return fit_weights(
            weights,
            Described(outline, as_saved.predicted),
            values,
            ties_are_restored=ties_are_restored,
            conventions=conventions,
        )
    naming = settle_names(weights, model, as_saved)
    names = {tensor: naming.name_for(name) for name, tensor in weights.tensors.items()}
    ledger = KeyLedger(
        model, weights, names, naming.trial, values, ties_are_restored=ties_are_restored
    )
    claims = []
    for convention in conventions or CONVENTIONS:
        for claim in convention(ledger):
            ledger.settle(claim)
            claims.append(claim)
    pairs = _pairs(ledger, claims)
    # Report no prefix where the keys can be neither renamed nor compared.
    if not any(claim.covers_rest and claim.action is None for claim in claims):
        claims[:0] = (
            _without_replaced(c, claims, names) for c in rename_claims(naming, weights, index)
        )
    return Fit(
        model=index,
        weights=weights,
        trial=naming.trial,
        names=names,
        pairs=pairs,
        claims=tuple(claim for claim in claims if claim.moves),
        missing=tuple(ledger.missing),
        unexpected=tuple(ledger.extra.values()),
        has_fresh_values=model.has_values,
        chosen_model_tensors=tuple(index.tensors.values()),
    )


def _has_saved_names(weights: Weights, saved: dict[str, ModelTensor], model: ModelIndex) -> bool:
    return any(name in saved and name not in model.tensors for name in weights.tensors)


def _pairs(ledger: KeyLedger, claims: list[Claim]) -> tuple[Pair, ...]:
    moves = (move for claim in claims for move in claim.moves)
    stay = {m.sources[0] for m in moves if m.stays(ledger.names)}.union(ledger.held.values())
    wanted = ledger.model.tensors
    return tuple(Pair(t, wanted[n]) for t, n in ledger.names.items() if t in stay and n in wanted)


def _without_replaced(renaming: Claim, claims: list[Claim], names: dict[Tensor, str]) -> Claim:
    """Safe repairs are made together, so a tensor that another one takes is not renamed too."""
    safe = (claim for claim in claims if claim.action and claim.cost is Cost.NOTHING)
    taken = {t for claim in safe for m in claim.moves if not m.stays(names) for t in m.sources}
    return replace(renaming, moves=tuple(m for m in renaming.moves if m.sources[0] not in taken))
