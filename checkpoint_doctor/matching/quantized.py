"""What the conventions for quantized weights share."""

import re
from collections.abc import Iterator

from checkpoint_doctor.core.dtypes import Kind
from checkpoint_doctor.core.model import ModelTensor
from checkpoint_doctor.core.steps import Term, formula
from checkpoint_doctor.core.ways import Cost
from checkpoint_doctor.matching.claims import Claim, Move
from checkpoint_doctor.matching.ledger import Ledger

_INSIDE_LAYER = re.compile(r"(?<![^.])(weight\.(quant_state\.)?|_packed_params\.)?[^.]*$")
SYMPTOM = (
    "A strict load fails; without the scales it may pass, and the weights would be off by orders "
    "of magnitude."
)


def holder(name: str) -> str:
    """Return the prefix of the layer that a key belongs to."""
    return _INSIDE_LAYER.sub("", name)


def wants_plain(ledger: Ledger, name: str) -> bool:
    """Tell whether the model wants this weight as floats: under its name, or perhaps another."""
    wanted = ledger.model.tensors.get(name)
    if wanted is None:
        others = (ledger.model.tensors.get(other) for other in ledger.missing)
        kinds = {_is_plain(t) for t in others if t and len(t.shape or ()) > 1}
        return kinds == {True}
    return _is_plain(wanted)


def _is_plain(wanted: ModelTensor) -> bool:
    return wanted.dtype.kind is Kind.FLOAT and wanted.dtype.size_bytes > 1


def for_model(ledger: Ledger, name: str, term: Term, *, as_linear: bool) -> Term:
    """`as_linear` says that the quantizer keeps a Conv1D's weight as a Linear would."""
    wanted = ledger.model.tensors.get(name)
    if as_linear and wanted and wanted.owner == "Conv1D":
        term = formula("permute", term, axes=(1, 0))
    wanted = wanted or next(filter(_is_plain, ledger.model.tensors.values()))
    return formula("cast", term, dtype=wanted.dtype.name)


def dequantized(ledger: Ledger, moves: list[Move], how: str) -> Iterator[Claim]:
    if moves:
        yield Claim(
            rule="ignored-scales",
            moves=tuple(moves),
            message=f"The weights are quantized ({how}) and come with scales, which the model has "
            f"no place for. {SYMPTOM}",
            hint="Load the file with the library that quantized it. Or `fix --unsafe` dequantizes "
            "the weights, and removes quantization_config from a folder's config.json. What "
            "quantizing rounded away does not come back.",
            action=f"dequantized ({how})",
            cost=Cost.GUESS,
            covers_rest=any(move.targets[0] not in ledger.model.tensors for move in moves),
            explains_error=True,
        )
