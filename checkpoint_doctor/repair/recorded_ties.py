"""Ties that `safetensors.torch.save_model` keeps in the metadata, as keys and back again."""

from dataclasses import replace

from checkpoint_doctor.core.edits import Alias, Drop
from checkpoint_doctor.core.index import Checkpoint, tie_groups
from checkpoint_doctor.formats.safetensors import recorded_ties
from checkpoint_doctor.repair.apply import apply_edits


def with_ties_as_keys(checkpoint: Checkpoint) -> Checkpoint:
    ties = recorded_ties(checkpoint)
    by_name = {tensor.name: tensor for tensor in checkpoint.tensors}
    metadata = {key: text for key, text in checkpoint.metadata.items() if key not in ties}
    aliases = [Alias(by_name[kept], dropped) for dropped, kept in ties.items()]
    return apply_edits(replace(checkpoint, metadata=metadata), aliases)


def with_ties_recorded(checkpoint: Checkpoint) -> Checkpoint:
    ties = {tensor: tied[0] for tied in tie_groups(checkpoint.tensors) for tensor in tied[1:]}
    metadata = checkpoint.metadata | {dropped.name: kept.name for dropped, kept in ties.items()}
    return apply_edits(replace(checkpoint, metadata=metadata), map(Drop, ties))
