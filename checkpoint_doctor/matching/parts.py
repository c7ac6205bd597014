"""What the conventions share that keep a weight as parts and compute it from them."""

import re
from collections.abc import Iterable, Iterator, Sequence

from checkpoint_doctor.core.dtypes import Kind
from checkpoint_doctor.core.index import Tensor
from checkpoint_doctor.core.keys import layer_path
from checkpoint_doctor.core.layout import Dims
from checkpoint_doctor.core.steps import Term, formula
from checkpoint_doctor.core.ways import Cost
from checkpoint_doctor.matching.claims import Claim, Move
from checkpoint_doctor.matching.ledger import Ledger

FOLD_HINT = "`fix --model` computes the weights from their parts. The outputs stay the same."


def stems(names: Iterable[str], pattern: re.Pattern[str]) -> dict[str, str]:
    """Return the names that fit, by the plain name that the pattern's groups spell."""
    matches = (pattern.fullmatch(name) for name in names)
    return {"".join(filter(None, found.groups())): found[0] for found in matches if found}


def has_place(ledger: Ledger, name: str, shape: Dims, pattern: re.Pattern[str]) -> bool:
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


def is_stacked(ledger: Ledger, original: str) -> bool:
    """Tell whether a second parametrization follows. Without tensors, `_metadata` alone has it."""
    second = f"{layer_path(ledger.held[original].name)}1"
    known = (*(ledger.weights.group.modules or ()), *(t.name for t in ledger.extra.values()))
    return "parametrizations." in original and any(f"{n}.".startswith(f"{second}.") for n in known)


def as_stored(ledger: Ledger, term: Term, source: Tensor, target: str) -> Term:
    """Round a computed tensor no more than both the file and the model do."""
    wanted, dtype = ledger.model.tensors.get(target), source.view.dtype
    if wanted and wanted.dtype.kind is Kind.FLOAT and wanted.dtype.size_bytes > dtype.size_bytes:
        dtype = wanted.dtype
    return formula("cast", term, dtype=dtype.name)


def are_floating(ledger: Ledger, names: Sequence[str]) -> bool:
    return ledger.are_dense(names) and all(
        view.dtype.kind is Kind.FLOAT and view.numel
        for view in (ledger.held[n].view for n in names)
    )


def mended(
    ledger: Ledger,
    moves: list[Move],
    cause: str,
    hint: str,
    action: str,
    cost: Cost = Cost.NOTHING,
    symptom: str = "",
) -> Iterator[Claim]:
    if moves:
        placed = all(name in ledger.model.tensors for move in moves for name in move.targets)
        yield Claim(
            rule="other-parametrization",
            moves=tuple(moves),
            message=f"{cause} {symptom or ledger.model.loader.on_renamed}"
            + ("" if placed else " Other names differ too, and are compared once this is mended."),
            hint=hint,
            action=action,
            cost=cost,
            covers_rest=not placed,
            explains_error=True,
        )
