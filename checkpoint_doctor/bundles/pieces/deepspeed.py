"""The files that each rank of a DeepSpeed ZeRO run writes."""

import re

from checkpoint_doctor.bundles.pieces.siblings import MOST_PIECES, absent_beside
from checkpoint_doctor.core.index import Checkpoint
from checkpoint_doctor.core.pieces import Piece
from checkpoint_doctor.files.place import Place

_NAME = re.compile(r"(?P<kind>.*zero_pp_rank_)(?P<rank>\d+)_(?P<end>(?P<mp>mp_rank_\d+)_.*)")
# Where an optimizer's file keeps its rank's share of the weights, by the stage of ZeRO.
FLAT_IN_STAGES_1_AND_2 = "optimizer_state_dict/single_partition_of_fp32_groups"
FLAT_IN_STAGE_3 = "optimizer_state_dict/fp32_flat_groups"
_FLAT_WEIGHTS = (FLAT_IN_STAGES_1_AND_2, FLAT_IN_STAGE_3)
OWN_GLOBALS = frozenset(
    {
        "deepspeed.runtime.fp16.loss_scaler.LossScaler",
        "deepspeed.runtime.fp16.loss_scaler.DynamicLossScaler",
        "deepspeed.runtime.zero.config.ZeroStageEnum",
        "deepspeed.utils.tensor_fragment.fragment_address",
    }
)
_HINT = "Run zero_to_fp32.py, which DeepSpeed puts in the checkpoint's folder, to get the weights."


def recognise(checkpoint: Checkpoint, place: Place) -> Piece | None:
    if "optimizer_state_dict" in checkpoint.groups and any(
        group in checkpoint.groups for group in _FLAT_WEIGHTS
    ):
        what, count = (
            "optimizer state and flattened weights",
            "optimizer_state_dict/partition_count",
        )
        keys = [tensor.key for tensor in checkpoint.tensors if tensor.group in _FLAT_WEIGHTS]
        companions = ("{mp}_model_states.pt", "zero_pp_rank_{rank}_{mp}_model_states.pt")
    elif "param_shapes" in checkpoint.extras and (keys := _emptied_parameters(checkpoint)):
        what, count = "model state, whose weights are empty", "dp_world_size"
        optimizer = "zero_pp_rank_{rank}_{mp}_optim_states.pt"
        companions = (optimizer, f"bf16_{optimizer}")
    else:
        return None
    # One count for each group of parameters; those of experts are smaller.
    ranks = max(map(int, re.findall(r"\d{1,9}", checkpoint.extras.get(count, ""))), default=0)
    return Piece(
        what=f"one DeepSpeed ZeRO rank's {what}" + (f" (there are {ranks})" if ranks > 1 else ""),
        hint=_HINT,
        absent=_absent(place, min(ranks, MOST_PIECES), companions),
        counted=bool(ranks),
        of_one_rank=True,
        keys=tuple(keys),
        own_globals=OWN_GLOBALS,
    )


def _emptied_parameters(checkpoint: Checkpoint) -> list[str]:
    """ZeRO-3 keeps the values in the optimizer's files. Elsewhere a lone empty tensor is usual."""
    module = [tensor for tensor in checkpoint.tensors if tensor.group == "module"]
    empty = [tensor.key for tensor in module if tensor.view.shape == (0,)]
    return empty if any(key.endswith("weight") for key in empty) else []


def _absent(place: Place, ranks: int, companions: tuple[str, str]) -> tuple[str, ...]:
    """Each rank needs one of the two `companions` as well."""
    named = _NAME.fullmatch(place.name)
    if named is None:
        return ("the other files of its step, which go by this one's original name",)
    absent = absent_beside(place, (f"{named['kind']}{r}_{named['end']}" for r in range(ranks)))
    either = [name.format(**named.groupdict()) for name in companions]
    lacks_both = len(absent_beside(place, either)) == len(either)
    return (*absent, *([" or ".join(either)] if lacks_both else []))
