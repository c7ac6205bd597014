"""What a round of a recipe may not do to a checkpoint that it was not made from."""

from collections.abc import Mapping, Sequence
from math import prod

from checkpoint_doctor.core import layout, limits
from checkpoint_doctor.core.index import Checkpoint, Tensor, View
from checkpoint_doctor.core.steps import Action, Formula, Term, groups_sharing_keys, terms_in
from checkpoint_doctor.core.text import dims_text, size_text
from checkpoint_doctor.repair.recipes.expand import Keys
from checkpoint_doctor.repair.recipes.recipe import Entry, LineError
from checkpoint_doctor.values.computed import operand_of
from checkpoint_doctor.values.expression import nodes


def refuse_twice(entries: Sequence[Entry], keys: Keys) -> None:
    """Refuse a round that would give two entries one key, or rename one key twice."""
    taken: dict[str, Entry] = {}
    for entry in entries:
        for key in entry.sources if entry.removes_sources else ():
            other = taken.setdefault(key, entry)
            if other is not entry and other.action is entry.action is Action.RENAME:
                raise LineError(
                    entry.line, f"{key} is renamed on line {other.line} too. Remove one."
                )
    made: dict[tuple[bool, str], Entry] = {}
    # What is replaced may have been made in this round.
    for entry in sorted(entries, key=lambda entry: entry.replaces):
        if entry.in_place and not (entry.formulas and entry.key in taken):
            continue
        for key in entry.targets:
            is_extracted = entry.action is Action.EXTRACT
            other = made.setdefault((is_extracted, key), entry)
            stays = not is_extracted and keys.has(key, Action.DROP) and key not in taken
            if entry.replaces:
                if other is entry and not stays:
                    raise keys.unmatched(entry, key, is_alone=False)
            elif stays or (other is not entry and not (entry.in_place or other.in_place)):
                where = (
                    f"{keys.path} has it already" if stays else f"line {other.line} makes it too"
                )
                raise LineError(
                    entry.line,
                    f"this would leave the key {key} twice: {where}. Choose another name, or "
                    "drop one.",
                )


def refuse_odd_strides(entries: Sequence[Entry], keys: Keys) -> None:
    for entry in entries:
        if entry.action is Action.LAY_OUT and (stride := entry.argument("stride")):
            shape = keys.tensors[entry.key].view.shape
            if len(shape) != len(stride) or not layout.is_dense(shape, stride):
                raise LineError(
                    entry.line,
                    f"the strides {dims_text(stride)} do not fit {entry.key}, of shape "
                    f"{dims_text(shape)}.",
                )


def left_over(entries: Sequence[Entry], before: Checkpoint, after: Checkpoint) -> dict[Entry, str]:
    """Find slices that together take less than the tensors they use up, as of a wider model."""
    old, new = ({t.key: t.view for t in checkpoint.tensors} for checkpoint in (before, after))
    moved = {entry.key: entry.targets[0] for entry in entries if entry.action is Action.RENAME}
    computed = {entry: entry.sources for entry in entries if entry.action is Action.COMPUTE}
    found: dict[Entry, str] = {}
    for related in groups_sharing_keys(computed):
        if not any(_slices(entry.formulas[0]) for entry in related):
            continue
        sources = dict.fromkeys(key for entry in related for key in entry.sources)
        made = (moved.get(e.key, e.key) if e.in_place else e.key for e in related)
        kept = sum(new[key].numel for key in made if key in new)
        largest = max(sources, key=lambda key: old[key].numel, default=None)
        if largest is not None and kept < sum(old[key].numel for key in sources):
            found |= dict.fromkeys(related, f"{largest}, of shape {dims_text(old[largest].shape)}")
    return found


def _slices(term: Term) -> bool:
    operations = (inner.operation for inner in terms_in(term) if isinstance(inner, Formula))
    return not {"slice", "strided"}.isdisjoint(operations)


class Budget:
    """Bounds the work, which doubles with each line that uses a tensor twice."""

    def __init__(self, checkpoint: Checkpoint) -> None:
        self.most_bytes = limits.decompressed_bytes(_size_bytes(checkpoint.tensors))
        # The operations behind each key so far: how many, and how deep.
        self.trees: dict[str, tuple[int, int]] = {}

    def _tree(self, term: Term) -> tuple[int, int]:
        if isinstance(term, str):
            return self.trees.get(term, (1, 0))
        counts, depths = zip((1, 0), *map(self._tree, term.operands), strict=True)
        return sum(counts), max(depths) + 1

    def check_formulas(self, entries: Sequence[Entry]) -> None:
        arrived: dict[str, tuple[int, int]] = {}
        # Steps in place come first in a round.
        for entry in sorted(entries, key=lambda entry: not entry.in_place):
            if entry.action is Action.CAST:
                tree = self._tree(Formula("cast", (entry.key,)))
            else:
                tree = self._tree(entry.formulas[0] if entry.formulas else entry.key)
            if tree[0] > limits.RECIPE_OPERATIONS or tree[1] > limits.RECIPE_DEPTH:
                raise LineError(
                    entry.line,
                    f"{entry.key} is past the limit of {limits.RECIPE_OPERATIONS:,} operations for "
                    f"one tensor, {limits.RECIPE_DEPTH} levels deep. Apply the recipe in parts.",
                )
            if entry.in_place:
                self.trees[entry.key] = tree
            else:
                arrived |= dict.fromkeys(entry.targets, tree)
        self.trees |= arrived

    def check_growth(
        self, entries: Sequence[Entry], after: Checkpoint, untrained: Mapping[str, View]
    ) -> None:
        self.most_bytes += sum(view.size_bytes for view in untrained.values())
        views = {tensor.key: tensor.view for tensor in after.tensors}
        moved = {entry.key: entry.targets[0] for entry in entries if entry.action is Action.RENAME}
        total = _size_bytes(after.tensors)
        sizes = {
            entry: max(
                prod(node.shape) * node.dtype.size_bytes for node in nodes(operand_of(views[key]))
            )
            for entry in entries
            for key in (entry.key, moved.get(entry.key))
            if entry.formulas and key in views
        }
        if sizes and (size_bytes := max(total, *sizes.values())) > self.most_bytes:
            raise LineError(
                max(sizes, key=sizes.__getitem__).line,
                f"the values would grow to {size_text(size_bytes)}, past the limit of "
                f"{size_text(self.most_bytes)} for this input. Check the sizes in the formula.",
            )


def _size_bytes(tensors: Sequence[Tensor]) -> int:
    return sum(tensor.view.size_bytes for tensor in tensors)
