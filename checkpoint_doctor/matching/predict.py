"""What `load_state_dict` would say, for when the model's own code cannot be asked."""

from checkpoint_doctor.core.model import ModelIndex, Offer, Trial
from checkpoint_doctor.matching.spellings import SPELLINGS

_VERSION_WITH_BATCH_COUNT = 2


def predict_trial(model: ModelIndex, offer: Offer, reason: str) -> Trial:
    offered = {*offer.tensors, *offer.other_keys}
    missing, accepted = set(), {*model.tensors, *model.other_keys}
    hooks = [spelling.usual for spelling in SPELLINGS if spelling.accepted]
    for name in accepted - offered:
        path, _, leaf = name.rpartition(".")
        version = (offer.versions or {}).get(path) or 0
        if usual_names := {usual(name) for usual in hooks} & offered:
            accepted |= usual_names
        elif leaf != "num_batches_tracked" or version >= _VERSION_WITH_BATCH_COUNT:
            missing.add(name)
    if model.loader.adapts_names:
        present = {model.tensors[name].tie for name in offered if name in model.tensors}
        missing -= {name for name, tensor in model.tensors.items() if tensor.tie in present}
    mismatched = {
        name
        for name, (_, shape) in offer.tensors.items()
        if name in model.tensors
        and model.tensors[name].shape not in (None, shape)
        and (shape, model.tensors[name].shape) != ((1,), ())
    }
    no_tensors = [name for name in offer.other_keys if name in model.tensors]
    return Trial(
        frozenset(missing),
        frozenset(offered - accepted),
        frozenset(mismatched),
        f"expected torch.Tensor or Tensor-like object for {no_tensors[0]}" if no_tensors else None,
        predicted=reason,
    )
