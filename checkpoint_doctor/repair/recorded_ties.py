"""Ties that `safetensors.torch.save_model` keeps in the metadata, as keys and back again."""

from collections.abc import Sequence
from dataclasses import replace

from checkpoint_doctor.core.index import Checkpoint, tie_groups
from checkpoint_doctor.core.steps import Action, Step, derive, drop
from checkpoint_doctor.formats.safetensors import recorded_ties


def forgetting(ties: dict[str, str]) -> Step:
    """Return the step that takes these ties out of the metadata."""
    return Step(Action.SET_METADATA, arguments=tuple(dict.fromkeys(ties).items()))


def ties_to_keys(ties: dict[str, str]) -> list[Step]:
    """`ties` maps each key that was left out to the one that was kept."""
    return [*(derive({dropped: kept}) for dropped, kept in ties.items()), forgetting(ties)]


def keys_to_ties(checkpoint: Checkpoint) -> list[Step]:
    ties = {t.key: tied[0].key for tied in tie_groups(checkpoint.tensors) for t in tied[1:]}
    return [*map(drop, ties), Step(Action.SET_METADATA, arguments=tuple(ties.items()))]


def with_ties_renamed(before: Checkpoint, after: Checkpoint, steps: Sequence[Step]) -> Checkpoint:
    """Keep the recorded ties true when the keys that they name are renamed."""
    ties = recorded_ties(before)
    new = {s.sources[0]: s.targets[0] for s in steps if ties and s.action is Action.RENAME}
    if new.keys().isdisjoint(ties.values()):
        return after
    keys = [tensor.key for tensor in before.tensors]
    metadata = {name: text for name, text in after.metadata.items() if name not in ties}
    for dropped, kept in ties.items():
        old_head, new_head = _differing_heads(kept, new.get(kept, kept))
        # The key that was left out gets the new prefix only if every key with the old one got it.
        alike = (key for key in keys if key.startswith(old_head))
        follows = dropped.startswith(old_head) and all(
            new.get(key) == new_head + key.removeprefix(old_head) for key in alike
        )
        name = new_head + dropped.removeprefix(old_head) if follows else dropped
        metadata[name] = new.get(kept, kept)
    return replace(after, metadata=metadata)


def _differing_heads(old: str, new: str) -> tuple[str, str]:
    old_parts, new_parts = old.split("."), new.split(".")
    while old_parts and new_parts and old_parts[-1] == new_parts[-1]:
        del old_parts[-1], new_parts[-1]
    return "".join(f"{part}." for part in old_parts), "".join(f"{part}." for part in new_parts)


def apply_set_metadata(checkpoint: Checkpoint, step: Step) -> Checkpoint:
    """An argument whose value is None removes that entry."""
    entries = {**checkpoint.metadata, **dict(step.arguments)}.items()
    return replace(checkpoint, metadata={name: text for name, text in entries if text is not None})
