"""Ties that `safetensors.torch.save_model` keeps in the metadata, as keys and back again."""

from dataclasses import replace

from checkpoint_doctor.core.index import Checkpoint, tie_groups
from checkpoint_doctor.core.steps import Action, Step, derive, drop


def ties_to_keys(ties: dict[str, str]) -> list[Step]:
    """`ties` maps each key that was left out to the one that was kept."""
    forget = Step(Action.SET_METADATA, arguments=tuple(dict.fromkeys(ties).items()))
    return [*(derive({dropped: kept}) for dropped, kept in ties.items()), forget]


def keys_to_ties(checkpoint: Checkpoint) -> list[Step]:
    ties = {t.key: tied[0].key for tied in tie_groups(checkpoint.tensors) for t in tied[1:]}
    return [*map(drop, ties), Step(Action.SET_METADATA, arguments=tuple(ties.items()))]


def apply_set_metadata(checkpoint: Checkpoint, step: Step) -> Checkpoint:
    """An argument whose value is None removes that entry."""
    entries = {**checkpoint.metadata, **dict(step.arguments)}.items()
    return replace(checkpoint, metadata={name: text for name, text in entries if text is not None})
