"""What the conventions share that keep a weight as parts and compute it from them."""

import re
from collections.abc import Iterable, Iterator, Sequence

from checkpoint_doctor.core.dtypes import Kind
from checkpoint_doctor.core.findings import Safety, Side
from checkpoint_doctor.core.index import Tensor
from checkpoint_doctor.core.keys import layer_path
from checkpoint_doctor.core.layout import Dims
from checkpoint_doctor.core.steps import Term, formula
from checkpoint_doctor.core.ways import Cost
from checkpoint_doctor.matching.claims import Claim, Move
from checkpoint_doctor.matching.ledger import KeyLedger
from checkpoint_doctor.matching.mismatch import Mismatch, Phrases
from checkpoint_doctor.matching.shapes import SIZE_SYMPTOM


class Parametrized(Mismatch):
    """The side `has_parts` computes a weight from parts, such as `example`; `pair` means both."""

    rules = ("other-parametrization",)
    # weight_norm, spectral_norm or pruning; None for any other.
    method: str | None
    has_parts: Side
    example: str
    # The parts have the model's names, and other shapes.
    shapes_differ: bool = False
    other_names_differ: bool = False

    def phrases(self) -> Phrases:
        method = f"{self.method or 'a parametrization'} ({self.example})"
        problem, repair = {
            Side.FILE: (
                f"The file has {method}, and the model has plain weights.",
                "computes the weights from their parts",
            ),
            Side.MODEL: (
                f"The model has {method}, and the file has plain weights.",
                "splits the weights into those parts",
            ),
            Side.PAIR: (
                f"File and model both have {method}, with different parts.",
                "converts the parts to the model's",
            ),
        }[self.has_parts]
        if self.other_names_differ:
            problem += " Other names differ too, and are compared once this is mended."
        if self.repair is Safety.UNSAFE:
            repair += ", and takes torch's default where several axes have the length of u"
        outcome = SIZE_SYMPTOM if self.shapes_differ else self.loader.on_renamed
        advice = "" if self.repair else "Give the model the file's parametrization for the load."
        return Phrases(problem, outcome, advice, repair)


def stems(names: Iterable[str], pattern: re.Pattern[str]) -> dict[str, str]:
    """Return the names that fit, by the plain name that the pattern's groups spell."""
    matches = (pattern.fullmatch(name) for name in names)
    return {"".join(filter(None, found.groups())): found[0] for found in matches if found}


def has_place(ledger: KeyLedger, name: str, shape: Dims, pattern: re.Pattern[str]) -> bool:
    """Tell whether the model wants this weight whole: under its name, or perhaps under another."""
    if name in ledger.held:
        return False
    if name in ledger.model.tensors:
        return name in ledger.missing
    layer = layer_path(name)
    wanted = [ledger.model.tensors[n] for n in ledger.missing if n in ledger.model.tensors]
    if any(pattern.fullmatch(t.name) or layer_path(t.name).startswith(layer) for t in wanted):
        return False
    return any(tensor.parameter and tensor.shape == shape for tensor in wanted)


def is_stacked(ledger: KeyLedger, original: str) -> bool:
    """Tell whether a second parametrization follows. Without tensors, `_metadata` alone has it."""
    second = f"{layer_path(ledger.held[original].name)}1"
    known = (*(ledger.weights.group.modules or ()), *(t.name for t in ledger.extra.values()))
    return "parametrizations." in original and any(f"{n}.".startswith(f"{second}.") for n in known)


def as_stored(ledger: KeyLedger, term: Term, source: Tensor, target: str) -> Term:
    """Round a computed tensor no more than both the file and the model do."""
    wanted, dtype = ledger.model.tensors.get(target), source.view.dtype
    if wanted and wanted.dtype.kind is Kind.FLOAT and wanted.dtype.size_bytes > dtype.size_bytes:
        dtype = wanted.dtype
    return formula("cast", term, dtype=dtype.name)


def are_floating(ledger: KeyLedger, names: Sequence[str]) -> bool:
    return ledger.are_dense(names) and all(
        view.dtype.kind is Kind.FLOAT and view.numel
        for view in (ledger.held[n].view for n in names)
    )


def mended(
    ledger: KeyLedger,
    moves: list[Move],
    method: str,
    has_parts: Side,
    action: str,
    cost: Cost = Cost.NOTHING,
) -> Iterator[Claim]:
    if moves:
        placed = all(name in ledger.model.tensors for move in moves for name in move.targets)
        first = moves[0]
        yield Claim(
            rule="other-parametrization",
            moves=tuple(moves),
            facts=Parametrized(
                method=method,
                has_parts=has_parts,
                example=first.targets[0] if has_parts is Side.MODEL else first.sources[0].name,
                shapes_differ=not ledger.mismatched.isdisjoint(first.targets),
                other_names_differ=not placed,
            ),
            action=action,
            cost=cost,
            covers_rest=not placed,
            explains_error=True,
        )
