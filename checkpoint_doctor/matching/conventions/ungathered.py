"""One rank's share of the weights, as ZeRO-3 and FSDP keep them."""

from collections.abc import Iterator, Mapping
from math import prod

from checkpoint_doctor.core import layout
from checkpoint_doctor.core.index import Tensor
from checkpoint_doctor.core.layout import Dims
from checkpoint_doctor.core.model import ModelIndex, ModelTensor
from checkpoint_doctor.core.name_table import Name, NameTable
from checkpoint_doctor.core.text import dims_text
from checkpoint_doctor.matching.claims import Claim
from checkpoint_doctor.matching.ledger import KeyLedger
from checkpoint_doctor.matching.mismatch import Mismatch, Phrases

FLAT_PARAMETERS = NameTable(
    Name(r"(^|\.)_?flat_param$", "_flat_param", "torch's FSDP"),
    Name(r"(^|\.)_?flat_param_\d+$", "flat_param_0", "FairScale's FSDP"),
)


class UngatheredWeights(Mismatch):
    """Weights such as `example` are empty, flat or DTensors, as one rank's share of them is."""

    rules = ("ungathered-shards",)
    example: str
    shape: Dims

    def phrases(self) -> Phrases:
        return Phrases(
            "The weights are empty, flattened or distributed, as one rank's piece is under "
            f"DeepSpeed ZeRO-3 or FSDP: {self.example} is {dims_text(self.shape)}.",
            "A plain model refuses them.",
            "Give the folder that save_checkpoint wrote to `fix`, if there is one. To save whole "
            "weights, use engine.save_16bit_model with stage3_gather_16bit_weights_on_model_save; "
            "under FSDP, get_model_state_dict with full_state_dict=True.",
        )


def ungathered_keys(tensors: Mapping[str, Tensor], model: ModelIndex | None) -> list[str]:
    """Return keys that hold one rank's share: flat, empty or cut to a 1-D piece."""
    flat = [name for name in tensors if FLAT_PARAMETERS.has(name)]
    if model is None:
        empty = [
            name for name, t in tensors.items() if t.view.shape == (0,) and name.endswith(".weight")
        ]
        return flat + (empty if len(empty) > 1 else [])
    pieces, is_clear = [], False
    for name, tensor in tensors.items():
        wanted, shape = model.tensors.get(name), tensor.view.shape
        if wanted is None or wanted.shape is None:
            continue
        distributed = (tensor.subclass or "").endswith("DTensor")
        cut = len(shape) == 1 and shape != wanted.shape and shape[0] <= prod(wanted.shape)
        if distributed or cut:
            pieces.append(name)
            is_clear = is_clear or distributed or (shape == (0,) and wanted.parameter)
            # A vector as long as one of the matrix's sides is more likely another kind of layer.
            is_clear = is_clear or (_is_matrix(wanted) and shape[0] not in wanted.shape)
    return [name for name in flat if name not in model.tensors] + (pieces if is_clear else [])


def _is_matrix(wanted: ModelTensor) -> bool:
    return wanted.parameter and len(layout.squeezed(wanted.shape or ())) > 1


def claims(ledger: KeyLedger) -> Iterator[Claim]:
    differs = ledger.extra or ledger.missing or ledger.mismatched
    if not differs and not any(tensor.subclass for tensor in ledger.held.values()):
        return
    if names := ungathered_keys(ledger.held, ledger.model):
        yield Claim(
            rule="ungathered-shards",
            moves=ledger.stuck(names),
            facts=UngatheredWeights(example=names[0], shape=ledger.held[names[0]].view.shape),
            covers_rest=any(name not in ledger.model.tensors for name in names),
            explains_error=True,
        )
