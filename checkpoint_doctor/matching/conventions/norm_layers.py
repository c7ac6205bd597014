"""The same layers, with BatchNorm between them on one side only."""

from collections.abc import Iterable, Iterator

from checkpoint_doctor.core.keys import leaf_name
from checkpoint_doctor.core.layout import Dims
from checkpoint_doctor.core.text import count_text
from checkpoint_doctor.matching.claims import Claim
from checkpoint_doctor.matching.conventions.interface import Convention
from checkpoint_doctor.matching.ledger import Ledger


def _matrices(shapes: Iterable[Dims | None]) -> list[Dims]:
    return sorted(shape for shape in shapes if shape and len(shape) > 1)


def claims(ledger: Ledger) -> Iterator[Claim]:
    """In a Sequential the norms shift every number, which looks like other depths and sizes."""
    held, wanted = ledger.names.values(), ledger.model.tensors
    counts = [sum(leaf_name(name) == "running_mean" for name in side) for side in (held, wanted)]
    is_shifted = ledger.mismatched or (ledger.extra and ledger.missing)
    if all(counts) or not any(counts) or not is_shifted:
        return
    matrices = _matrices(tensor.view.shape for tensor in ledger.names)
    if len(matrices) < 2 or matrices != _matrices(tensor.shape for tensor in wanted.values()):
        return
    has, lacks = ("file", "model") if counts[0] else ("model", "file")
    yield Claim(
        rule="missing-key",
        moves=ledger.stuck([*ledger.missing, *ledger.extra, *sorted(ledger.mismatched)]),
        message=f"Both sides have the same {len(matrices):,} layers of weights, but the {has} has "
        f"{count_text(max(counts), 'BatchNorm layer')} among them, and the {lacks} none. "
        + ledger.model.loader.on_missing,
        hint=f"Build the model {'with' if counts[0] else 'without'} them, as it was when the file "
        "was saved. Renaming cannot make up for a norm.",
    )


CONVENTION = Convention(claims)
