"""The same layers, with BatchNorm between them on one side only."""

from collections.abc import Iterable, Iterator

from checkpoint_doctor.core.findings import Side
from checkpoint_doctor.core.keys import leaf_name
from checkpoint_doctor.core.layout import Dims
from checkpoint_doctor.core.text import count_text
from checkpoint_doctor.matching.claims import Claim
from checkpoint_doctor.matching.ledger import KeyLedger
from checkpoint_doctor.matching.mismatch import Mismatch, Phrases


class OneSidedNorms(Mismatch):
    """Both sides have the same layers of weights, and only one has BatchNorm layers among them."""

    rules = ("missing-key",)
    only_in: Side
    layer_count: int
    norm_count: int

    def phrases(self) -> Phrases:
        return Phrases(
            f"Both sides have {self.layer_count:,} layers of the same shapes, but only the "
            f"{self.only_in} has {count_text(self.norm_count, 'BatchNorm layer')} among them.",
            self.loader.on_missing,
            f"Build the model {'with' if self.only_in is Side.FILE else 'without'} them. Renaming "
            "cannot make up for a norm.",
        )


def _matrices(shapes: Iterable[Dims | None]) -> list[Dims]:
    return sorted(shape for shape in shapes if shape and len(shape) > 1)


def claims(ledger: KeyLedger) -> Iterator[Claim]:
    """In a Sequential the norms shift every number, which looks like other depths and sizes."""
    held, wanted = ledger.names.values(), ledger.model.tensors
    counts = [sum(leaf_name(name) == "running_mean" for name in side) for side in (held, wanted)]
    is_shifted = ledger.mismatched or (ledger.extra and ledger.missing)
    if all(counts) or not any(counts) or not is_shifted:
        return
    matrices = _matrices(tensor.view.shape for tensor in ledger.names)
    if len(matrices) < 2 or matrices != _matrices(tensor.shape for tensor in wanted.values()):
        return
    yield Claim(
        rule="missing-key",
        moves=ledger.stuck([*ledger.missing, *ledger.extra, *sorted(ledger.mismatched)]),
        facts=OneSidedNorms(
            only_in=Side.FILE if counts[0] else Side.MODEL,
            layer_count=len(matrices),
            norm_count=max(counts),
        ),
    )
