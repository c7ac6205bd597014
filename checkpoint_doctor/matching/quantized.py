"""What the conventions for quantized weights share."""

import re
from collections.abc import Iterable, Iterator

from checkpoint_doctor.core.dtypes import Kind
from checkpoint_doctor.core.model import ModelTensor
from checkpoint_doctor.core.steps import Term, formula
from checkpoint_doctor.core.ways import Cost
from checkpoint_doctor.matching.claims import Claim, Move
from checkpoint_doctor.matching.ledger import KeyLedger
from checkpoint_doctor.matching.mismatch import Mismatch, Phrases

_ONLY_IN_QUANTIZED_LAYERS = re.compile(
    r"\.(qweight|qzeros|SCB|absmax|quant_map|weight_scale(_inv)?|scale_weight|_packed_params)$"
)
_INSIDE_LAYER = re.compile(r"(?<![^.])(weight\.(quant_state\.)?|_packed_params\.)?[^.]*$")


class QuantizedWeights(Mismatch):
    """The file has quantized weights with scales, and the model has no place for the scales."""

    rules = ("ignored-scales",)
    # None where the names and shapes do not settle it.
    encoding: str | None

    def phrases(self) -> Phrases:
        encoding = f" ({self.encoding})" if self.encoding else ""
        return Phrases(
            f"The weights are quantized{encoding} and come with scales, which the model has no "
            "place for.",
            "A strict load fails.",
            "Load the file with the library that quantized it. Without the scales, the weights "
            "would be off by orders of magnitude.",
            "dequantizes the weights, and removes quantization_config from a folder's config.json",
        )


def has_quantized_names(names: Iterable[str]) -> bool:
    """For when no dtypes are known. A key that is only called `scale` shows nothing."""
    return any(map(_ONLY_IN_QUANTIZED_LAYERS.search, names))


def holder(name: str) -> str:
    """Return the prefix of the layer that a key belongs to."""
    return _INSIDE_LAYER.sub("", name)


def wants_plain(ledger: KeyLedger, name: str) -> bool:
    """Tell whether the model wants this weight as floats: under its name, or perhaps another."""
    wanted = ledger.model.tensors.get(name)
    if wanted is None:
        others = (ledger.model.tensors.get(other) for other in ledger.missing)
        kinds = {_is_plain(t) for t in others if t and len(t.shape or ()) > 1}
        return kinds == {True}
    return _is_plain(wanted)


def _is_plain(wanted: ModelTensor) -> bool:
    return wanted.dtype.kind is Kind.FLOAT and wanted.dtype.size_bytes > 1


def for_model(ledger: KeyLedger, name: str, term: Term, *, as_linear: bool) -> Term:
    """`as_linear` says that the quantizer keeps a Conv1D's weight as a Linear would."""
    wanted = ledger.model.tensors.get(name)
    if as_linear and wanted and wanted.owner == "Conv1D":
        term = formula("permute", term, axes=(1, 0))
    wanted = wanted or next(filter(_is_plain, ledger.model.tensors.values()))
    return formula("cast", term, dtype=wanted.dtype.name)


def dequantized(ledger: KeyLedger, moves: list[Move], how: str) -> Iterator[Claim]:
    if moves:
        yield Claim(
            rule="ignored-scales",
            moves=tuple(moves),
            facts=QuantizedWeights(encoding=how),
            action=f"dequantized ({how})",
            cost=Cost.GUESS,
            covers_rest=any(move.targets[0] not in ledger.model.tensors for move in moves),
            explains_error=True,
        )
