"""Applies a round of steps to an index, and gives the index of the result. No bytes move."""

from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace

from checkpoint_doctor.core.errors import DoctorError
from checkpoint_doctor.core.index import Checkpoint, Tensor, View
from checkpoint_doctor.core.keys import is_under, join_key
from checkpoint_doctor.core.steps import Action, Step
from checkpoint_doctor.formats.pickled.document import Script
from checkpoint_doctor.formats.pickled.edit import Edits, edited
from checkpoint_doctor.repair.configs import apply_configure
from checkpoint_doctor.repair.convert import apply_convert
from checkpoint_doctor.repair.edits import StepError, edits_for
from checkpoint_doctor.repair.extract import apply_extract
from checkpoint_doctor.repair.recorded_ties import apply_set_metadata, with_ties_renamed
from checkpoint_doctor.repair.retag import apply_retag

# The steps that concern the whole checkpoint. In a round they come last, in their order.
_ON_THE_WHOLE: dict[Action, Callable[[Checkpoint, Step], Checkpoint]] = {
    Action.REWRITE: lambda checkpoint, _: checkpoint,
    Action.EXTRACT: apply_extract,
    # The input is made plain before its values are read, and the step only records that.
    Action.PLAIN: lambda checkpoint, _: checkpoint,
    Action.CONVERT: apply_convert,
    Action.RETAG: apply_retag,
    Action.SET_METADATA: apply_set_metadata,
    Action.CONFIGURE: apply_configure,
}


def apply_steps(
    checkpoint: Checkpoint, steps: Sequence[Step], untrained: Mapping[str, View]
) -> Checkpoint:
    """`untrained` has the values of the freshly built model that the formulas ask for."""
    if on_keys := [step for step in steps if step.action not in _ON_THE_WHOLE]:
        edits = edits_for(checkpoint, on_keys, untrained)
        has_graph = checkpoint.document is not None
        result = (_edited_graph if has_graph else _edited_list)(checkpoint, edits)
        checkpoint = with_ties_renamed(checkpoint, result, on_keys)
    for step in steps:
        if step.action in _ON_THE_WHOLE:
            checkpoint = _ON_THE_WHOLE[step.action](checkpoint, step)
    return checkpoint


def _holder(key: str, group: str | None, holders: Mapping[str, object]) -> str | None:
    """Return the key among `holders` of what a tensor is inside: an entry, or another tensor."""
    path = key
    while holders and (path := path.rpartition("/")[0]):
        if path in holders and (group is None or is_under(group, path)):
            return path
    return None


def _edited_graph(checkpoint: Checkpoint, edits: Edits) -> Checkpoint:
    gone = {join_key(*entry): None for entry, name in edits.entries.items() if name is None}
    gone |= {old.key: None for old, successors in edits.successors.items() if not successors}
    # What is inside a dropped entry goes with it, and stays whole for whatever else refers to it.
    inside = {t for t in checkpoint.tensors if _holder(t.key, t.group, gone) is not None}
    successors = {old: new for old, new in edits.successors.items() if old not in inside}
    entries = {
        (path, name): new
        for (path, name), new in edits.entries.items()
        if _holder(join_key(path, name), path, gone) is None
    }
    if gone and isinstance(checkpoint.document, Script):
        raise DoctorError(
            f"{checkpoint.path}: a TorchScript archive cannot run without some of its tensors. Add "
            "--extract to write the weights as a state dict."
        )
    result = edited(checkpoint, replace(edits, successors=successors, entries=entries))
    present = Counter(tensor.view for tensor in result.tensors)
    for tensor in checkpoint.tensors:
        if tensor not in successors and tensor not in inside:
            present[tensor.view] -= 1
            if present[tensor.view] < 0:
                raise _inseparable(checkpoint, tensor, edits)
    return result


def _inseparable(checkpoint: Checkpoint, tensor: Tensor, edits: Edits) -> StepError:
    changed = next((t.key for t in edits.successors if t.view == tensor.view), "the entry")
    return StepError(
        checkpoint.path,
        changed,
        f"is inside a saved object, and is shared with {tensor.key}, so it cannot be left out "
        "alone, or changed alone. Name both, or add --extract.",
    )


def _edited_list(checkpoint: Checkpoint, edits: Edits) -> Checkpoint:
    """Edit a checkpoint that has no graph of its own. An entry takes along what is inside it."""
    moves = {
        join_key(path, name): None if new is None else join_key(path, new)
        for (path, name), new in edits.entries.items()
    }

    def moved(key: str, group: str | None = None) -> str | None:
        head = key if key in moves else _holder(key, group, moves)
        if head is None:
            return key
        return None if (new := moves[head]) is None else new + key[len(head) :]

    tensors = []
    for old in checkpoint.tensors:
        key, successors = moved(old.key, old.group), edits.successors.get(old, [old])
        if key == old.key and not successors and old.group is None and "/" in key:
            raise StepError(
                checkpoint.path,
                key,
                "is inside a module's own state, so it cannot be left out alone. Leave out the "
                "whole entry.",
            )
        if key == old.key:
            tensors += successors
        elif key is not None:
            tensors += [replace(t, key=key, group=t.group and moved(t.group)) for t in successors]
    groups = {}
    for path, group in checkpoint.groups.items():
        if (new_path := moved(path)) is not None:
            names = {name: edits.entries.get((path, name), name) for name in group.others}
            others = {new: group.others[old] for old, new in names.items() if new is not None}
            modules = edits.modules.get(path, group.modules)
            groups[new_path] = replace(group, path=new_path, others=others, modules=modules)
    extras = {
        new: text for key, text in checkpoint.extras.items() if (new := moved(key)) is not None
    }
    optimizers = [o for o in checkpoint.optimizers if moved(o.path) is not None]
    return replace(
        checkpoint,
        tensors=tensors + edits.added,
        groups=groups,
        extras=extras,
        optimizers=optimizers,
    )
