"""Applies edits to an index, giving the index that the output will have. No bytes move."""

from collections import Counter
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import replace

from checkpoint_doctor.core import layout
from checkpoint_doctor.core.dtypes import DType
from checkpoint_doctor.core.edits import (
    Alias,
    Cast,
    Drop,
    DropEntry,
    Edit,
    Fill,
    Relayout,
    Rename,
    RenameEntry,
    Reshape,
    Transpose,
)
from checkpoint_doctor.core.errors import DoctorError
from checkpoint_doctor.core.index import Checkpoint, Form, Group, Recipe, Storage, Tensor, View
from checkpoint_doctor.core.keys import is_under, join_key
from checkpoint_doctor.core.layout import Dims
from checkpoint_doctor.matching.names import rename_modules

Fresh = Callable[[Sequence[str]], Mapping[str, View]]


def derived(tensor: Tensor, **changes: object) -> Tensor:
    return replace(tensor, origin=tensor.origin or tensor, **changes)  # type: ignore[arg-type]


def apply_edits(
    checkpoint: Checkpoint, edits: Iterable[Edit], fresh: Fresh = lambda _: {}
) -> Checkpoint:
    edits = list(edits)
    editor = _Editor(checkpoint, edits)
    tensors = [new for tensor in checkpoint.tensors for new in editor.edited(tensor)]
    result = replace(
        checkpoint,
        tensors=editor.filled(tensors, fresh),
        groups=editor.edited_groups(),
        dropped=checkpoint.dropped + editor.dropped,
        extras={k: v for k, v in checkpoint.extras.items() if not editor.is_removed(k)},
        optimizers=[o for o in checkpoint.optimizers if not editor.is_removed(o.path)],
    )
    _refuse_collisions(result, editor.new_names)
    entries = [edit for edit in edits if isinstance(edit, RenameEntry)]
    return _with_renamed_entries(result, entries) if entries else result


def _with_renamed_entries(checkpoint: Checkpoint, edits: list[RenameEntry]) -> Checkpoint:
    """An entry takes along the keys of all that is inside it."""
    paths = {join_key(e.group, e.name): join_key(e.group, e.new_name) for e in edits}

    def moved(key: str) -> str:
        parts = key.split("/")
        heads = ("/".join(parts[: count + 1]) for count in range(len(parts)))
        return next((paths[head] + key[len(head) :] for head in heads if head in paths), key)

    groups = {moved(p): replace(group, path=moved(p)) for p, group in checkpoint.groups.items()}
    for path in {edit.group for edit in edits}:
        group, names = groups[path], {e.name: e.new_name for e in edits if e.group == path}
        group.others = {names.get(name, name): node for name, node in group.others.items()}
        group.old_names = {new: group.old_names.get(old, old) for old, new in names.items()}
        group.edited = True
    tensors = [
        t
        if moved(t.key) == t.key
        else derived(t, key=moved(t.key), group=t.group and moved(t.group))
        for t in checkpoint.tensors
    ]
    extras = {moved(key): text for key, text in checkpoint.extras.items()}
    return replace(checkpoint, groups=groups, tensors=tensors, extras=extras)


class _Editor:
    def __init__(self, checkpoint: Checkpoint, edits: list[Edit]) -> None:
        self.checkpoint = checkpoint
        self.by_tensor: dict[Tensor, list[Edit]] = {}
        # By view rather than by key, so that ties hold.
        self.strides: dict[View, Dims | None] = {}
        self.fills = [edit for edit in edits if isinstance(edit, Fill)]
        self.removals = [edit for edit in edits if isinstance(edit, DropEntry)]
        for edit in edits:
            if isinstance(edit, Relayout):
                self.strides.setdefault(edit.tensor.view, edit.stride)
            elif isinstance(edit, Reshape | Transpose | Cast | Rename | Drop | Alias):
                self.by_tensor.setdefault(edit.tensor, []).append(edit)
        self.made: dict[tuple[View, DType, Dims], View] = {}
        self.renames: dict[str | None, dict[str, str]] = {}
        self.new_names: set[tuple[str | None, str]] = set()
        self.dropped: list[Tensor] = []

    def is_removed(self, key: str) -> bool:
        return any(is_under(key, join_key(edit.group, edit.name)) for edit in self.removals)

    def edited(self, tensor: Tensor) -> list[Tensor]:
        edits = self.by_tensor.get(tensor, [])
        if any(isinstance(edit, Drop) for edit in edits) or self.is_removed(tensor.key):
            self.dropped.append(tensor)
            return []
        if not edits and tensor.view not in self.strides:
            return [tensor]
        new = self.with_values_edited(tensor, edits) if tensor.form is Form.DENSE else tensor
        aliases = [self.named(new, edit.name) for edit in edits if isinstance(edit, Alias)]
        for edit in edits:
            if isinstance(edit, Rename):
                self.renames.setdefault(tensor.group, {})[tensor.name] = edit.name
                new = self.named(new, edit.name)
        return [new, *aliases]

    def named(self, tensor: Tensor, name: str) -> Tensor:
        self.new_names.add((tensor.group, name))
        return derived(tensor, name=name, key=join_key(tensor.group or "", name))

    def with_values_edited(self, tensor: Tensor, edits: list[Edit]) -> Tensor:
        view, values, dtype = tensor.view, tensor.values, tensor.view.dtype
        gathered, stride = view in self.strides, self.strides.get(view)
        for edit in edits:
            if isinstance(edit, Reshape):
                view, values, stride = (
                    _reshaped(view, edit.shape),
                    _reshaped(values, edit.shape),
                    None,
                )
            elif isinstance(edit, Transpose):
                values, gathered, stride = values.permuted((1, 0)), True, None
            elif isinstance(edit, Cast):
                is_permuted = not view.contiguous and layout.is_dense(view.shape, view.stride)
                dtype, gathered, stride = edit.dtype, True, view.stride if is_permuted else None
        if gathered:
            return derived(tensor, view=self.planned_view(values, dtype, stride), source=values)
        return derived(tensor, view=view, source=tensor.source and values)

    def planned_view(self, values: View, dtype: DType, stride: Dims | None) -> View:
        stride = stride or layout.contiguous_stride(values.shape)
        if (values, dtype, stride) not in self.made:
            storage = Storage(
                "",
                values.numel * dtype.size_bytes,
                dtype,
                recipe=Recipe(values.permuted(layout.memory_order(stride)), dtype),
                device=values.storage.device if values.storage else "cpu",
            )
            self.made[values, dtype, stride] = View(storage, 0, values.shape, stride, dtype)
        return self.made[values, dtype, stride]

    def filled(self, tensors: list[Tensor], fresh: Fresh) -> list[Tensor]:
        if not self.fills:
            return tensors
        wanted = [edit.name for edit in self.fills if edit.view is None]
        views = fresh(wanted) if wanted else {}
        positions = {(tensor.group, tensor.name): i for i, tensor in enumerate(tensors)}
        for edit in self.fills:
            view, at = edit.view or views.get(edit.name), positions.get((edit.group, edit.name))
            if view is None:
                raise DoctorError(f"The freshly built model has no plain values for {edit.name}.")
            new = Tensor(join_key(edit.group, edit.name), edit.group, edit.name, view)
            if at is None:
                tensors.append(new)
            else:
                tensors[at] = replace(new, handle=tensors[at].handle, shard=tensors[at].shard)
        return tensors

    def edited_groups(self) -> dict[str, Group]:
        groups = {p: g for p, g in self.checkpoint.groups.items() if not self.is_removed(p)}
        touched = {group for group, _ in self.new_names} | {tensor.group for tensor in self.dropped}
        for path in (
            touched | {edit.group for edit in self.fills} | {e.group for e in self.removals}
        ):
            if path is None or self.is_removed(path):
                continue
            group = groups.get(path, Group(path))
            modules = group.modules
            if modules is not None and path in self.renames:
                moves = rename_modules(modules, self.renames[path])
                modules = {new: modules[old] for new, old in moves.items()}
            removed = {edit.name for edit in self.removals if edit.group == path}
            others = {name: handle for name, handle in group.others.items() if name not in removed}
            groups[path] = replace(group, modules=modules, edited=True, others=others)
        return groups


def _reshaped(view: View, shape: Dims) -> View:
    steps = iter(step for size, step in zip(view.shape, view.stride, strict=True) if size != 1)
    usual = layout.contiguous_stride(shape)
    stride = tuple(
        step if size == 1 else next(steps) for size, step in zip(shape, usual, strict=True)
    )
    return view._replace(shape=shape, stride=stride)


def _refuse_collisions(checkpoint: Checkpoint, new_names: set[tuple[str | None, str]]) -> None:
    if not new_names:
        return
    counts = Counter((tensor.group, tensor.name) for tensor in checkpoint.tensors)
    for path, name in sorted(new_names, key=str):
        if counts[path, name] > 1 or name in checkpoint.groups[path or ""].others:
            raise DoctorError(
                f"{checkpoint.path}: the rename collides: two entries would be called {name}. "
                "Choose another name, or leave one out with --drop."
            )
