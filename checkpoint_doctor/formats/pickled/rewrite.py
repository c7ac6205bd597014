"""Writes the pickle of a planned checkpoint, keeping all that the plan did not touch."""

from dataclasses import replace

from checkpoint_doctor.core.dtypes import UINT8
from checkpoint_doctor.core.errors import DoctorError
from checkpoint_doctor.core.index import (
    Checkpoint,
    Form,
    Group,
    GroupKind,
    Recipe,
    Storage,
    Tensor,
    View,
    whole_view,
)
from checkpoint_doctor.core.source import Window
from checkpoint_doctor.core.torch_load import DEFAULT_GLOBALS
from checkpoint_doctor.formats.pickled.describe import name_of
from checkpoint_doctor.formats.pickled.recognise import recognise
from checkpoint_doctor.formats.pickled.storages import StorageUse, storage_class, use_of
from checkpoint_doctor.formats.pickled.tensor_nodes import ORDERED_DICT, plain_tensor, with_view
from checkpoint_doctor.formats.pickled.walk import Slot
from checkpoint_doctor.pickles.emit import emit
from checkpoint_doctor.pickles.nodes import (
    Call,
    Dict,
    Node,
    Persistent,
    Pickle,
    Step,
    fields_of,
    flat_items,
    pairs_of,
)


class StorageKeys:
    """Numbers storages by first use, as torch does, and writes their persistent ids."""

    def __init__(self, device: str | None, *, legacy: bool = False) -> None:
        self.keys: dict[Storage, str] = {}
        # LibTorch shares a storage only between tensors that refer to the very same id.
        self._ids: dict[tuple[object, ...], Persistent] = {}
        self._device = device
        self._legacy = legacy

    def __call__(self, node: Persistent) -> Node:
        use = use_of(node)
        if use is None:
            # A class with its source text, which only the legacy format knows.
            return node if self._legacy else node.identifier[1]
        mention = (use.storage, use.dtype, use.window)
        if mention not in self._ids:
            self._ids[mention] = self._new_id(use)
        return self._ids[mention]

    def _new_id(self, use: StorageUse) -> Persistent:
        if use.window is not None and not self._legacy:
            use = _cut_out(use)
        storage, width = use.storage, (use.dtype or UINT8).size_bytes
        key = self.keys.setdefault(storage, str(len(self.keys)))
        window = use.window and (f"{key}:{use.window[0]}:{use.window[1]}", *use.window)
        fields = (storage_class(use.dtype), key, self._device or storage.device)
        tail = (window,) if self._legacy else ()
        return Persistent(("storage", *fields, storage.size_bytes // width, *tail))

    def payloads(self) -> dict[str, Storage]:
        return {key: _little_endian(storage) for storage, key in self.keys.items()}


def _cut_out(use: StorageUse) -> StorageUse:
    assert use.window is not None
    assert use.storage.data is not None
    start, size = (count * use.storage.dtype.size_bytes for count in use.window)
    data = Window(use.storage.data, start, size)
    return StorageUse(replace(use.storage, size_bytes=size, data=data, crc=None), use.dtype)


def _little_endian(storage: Storage) -> Storage:
    if not storage.big_endian or storage.dtype.size_bytes == 1:
        return storage
    view = whole_view(storage, (storage.size_bytes // storage.dtype.size_bytes,), storage.dtype)
    return Storage(
        storage.name, storage.size_bytes, storage.dtype, recipe=Recipe(view, storage.dtype)
    )


def write_pickle(
    checkpoint: Checkpoint,
    keys: StorageKeys,
    pickle: Pickle | None = None,
    *,
    for_libtorch: bool = False,
) -> bytes:
    """Write the checkpoint's own graph with its edits; or a plain state dict if it has none."""
    pickle = pickle or (checkpoint.document if isinstance(checkpoint.document, Pickle) else None)
    editor = _Editor(checkpoint, keep_wrappers=pickle is not None)
    if pickle is None:
        pickle = Pickle(editor.state_dict())
    else:
        editor.edit_groups()
    return emit(
        pickle.root,
        protocol=output_protocol(pickle),
        replacements=editor.replacements,
        persistent=keys,
        effects=pickle.effects,
        for_libtorch=for_libtorch,
    )


def output_protocol(pickle: Pickle) -> int:
    """Use protocol 2 where that lets a default `torch.load` open the file."""
    return 2 if DEFAULT_GLOBALS.issuperset(pickle.globals) else pickle.protocol


class _Editor:
    def __init__(self, checkpoint: Checkpoint, keep_wrappers: bool) -> None:
        self.checkpoint = checkpoint
        self.keep_wrappers = keep_wrappers
        self.replacements: dict[int, Node] = {}
        self.made: dict[tuple[int, View], Node] = {}
        self.nodes = {tensor: self.node_for(tensor) for tensor in checkpoint.tensors}
        kept = {id(t.handle.node) for t in checkpoint.tensors if isinstance(t.handle, Slot)}
        for tensor in checkpoint.dropped:
            if not isinstance(tensor.handle, Slot):
                continue
            holder = checkpoint.groups.get(tensor.group or "")
            if id(tensor.handle.node) not in kept:
                self.replacements[id(tensor.handle.node)] = None
            elif (
                holder is not None
                and tensor.group is not None
                and holder.kind is not GroupKind.MAPPING
            ):
                raise DoctorError(
                    f"{checkpoint.path}: {tensor.key} is tied to another key, inside a saved "
                    "object or list, so it cannot be left out alone. Add --extract."
                )

    def node_for(self, tensor: Tensor) -> Node:
        if not isinstance(tensor.handle, Slot):
            return plain_tensor(tensor.view, tensor.requires_grad)
        old = tensor.handle.node
        if (id(old), tensor.view) not in self.made:
            new = self.remade(old, tensor)
            self.made[id(old), tensor.view] = new
            self.replacements.setdefault(id(old), new)
        return self.made[id(old), tensor.view]

    def remade(self, old: Call, tensor: Tensor) -> Call:
        # A fresh node even if nothing changed, since `old` may be replaced for another key.
        if tensor.form is Form.DENSE and not self.keep_wrappers:
            return plain_tensor(tensor.view, tensor.requires_grad)
        return replace(with_view(old, tensor, self.checkpoint.retag))

    def state_dict(self) -> Node:
        tensors, group = self.checkpoint.tensors, self.checkpoint.groups.get("", Group(""))
        if [(t.key, t.group) for t in tensors] == [("", None)]:
            return self.nodes[tensors[0]]
        items = [item for t in tensors if t.group == "" for item in (t.name, self.nodes[t])]
        items += [item for pair in group.others.items() for item in pair]
        node = Call(ORDERED_DICT, (), steps=[(Step.SET_ITEMS, items)])
        if group.modules is not None:
            node.add(Step.BUILD, Dict(["_metadata", _metadata_table(group)]))
        return node

    def edit_groups(self) -> None:
        members: dict[str | None, list[Tensor]] = {}
        for tensor in self.checkpoint.tensors:
            members.setdefault(tensor.group, []).append(tensor)
        # A dict that is listed under two paths is edited through whichever of them changed.
        for group in sorted(self.checkpoint.groups.values(), key=lambda g: g.edited):
            if group.kind is GroupKind.MAPPING and flat_items(group.handle) is not None:
                edited = self.edited_mapping(group, members.get(group.path, []))
                self.replacements[id(group.handle)] = edited

    def edited_mapping(self, group: Group, tensors: list[Tensor]) -> Node:
        old: Node = group.handle
        at_position: dict[int | None, list[Tensor]] = {}
        for tensor in tensors:
            position = tensor.handle.position if isinstance(tensor.handle, Slot) else None
            at_position.setdefault(position, []).append(tensor)
        new_names = {group.old_names.get(name, name): name for name in group.others}
        items = []
        for position, (key, value) in enumerate(pairs_of(flat_items(old) or [])):
            name = key if type(key) is str else name_of(key, position)
            for tensor in at_position.get(position, ()):
                items += [key if tensor.name == name else tensor.name, self.nodes[tensor]]
            if name in new_names and recognise(value) is None:
                items += [key if new_names[name] == name else new_names[name], value]
        items += [item for t in at_position.get(None, ()) for item in (t.name, self.nodes[t])]
        if type(old) is Dict:
            return Dict(items)
        steps = [(Step.SET_ITEMS, items)]
        for step, value in old.steps or ():
            if step is not Step.SET_ITEMS:
                steps.append((step, _with_metadata(value, group) if step is Step.BUILD else value))
        is_ordered = old.path == ORDERED_DICT.path
        return replace(old, arguments=() if is_ordered else old.arguments, steps=steps)


def _metadata_table(group: Group) -> Node:
    items = [
        item for path, record in (group.modules or {}).items() for item in (path, record.handle)
    ]
    return Call(ORDERED_DICT, (), steps=[(Step.SET_ITEMS, items)])


def _with_metadata(state: Node, group: Group) -> Node:
    fields = fields_of(state)
    if not group.edited or group.modules is None or "_metadata" not in fields:
        return state
    fields["_metadata"] = _metadata_table(group)
    return Dict([item for pair in fields.items() for item in pair])
