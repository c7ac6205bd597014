"""Writes a checkpoint's pickle, and lists the storages that go with it."""

from dataclasses import replace

from checkpoint_doctor.core.dtypes import UINT8
from checkpoint_doctor.core.index import Checkpoint, Group, ModuleRecord, Storage, whole_view
from checkpoint_doctor.core.source import ByteSource, Window
from checkpoint_doctor.core.torch_load import DEFAULT_GLOBALS
from checkpoint_doctor.formats.pickled.slots import Slot
from checkpoint_doctor.formats.pickled.storages import StorageUse, storage_class, use_of
from checkpoint_doctor.formats.pickled.tensor_nodes import ORDERED_DICT, TensorNodes
from checkpoint_doctor.pickles.nodes import CallNode, Dict, Mutation, Node, Persistent, Pickle


class StorageKeys:
    """Numbers storages by first use, as torch does, and writes their persistent ids."""

    def __init__(self, *, legacy: bool = False) -> None:
        self.keys: dict[Storage, str] = {}
        # LibTorch shares a storage only between tensors that refer to the very same id.
        self._ids: dict[tuple[object, ...], Persistent] = {}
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
        fields = (storage_class(use.dtype), key, use.device)
        tail = (window,) if self._legacy else ()
        return Persistent(("storage", *fields, storage.size_bytes // width, *tail))

    def payloads(self) -> dict[str, Storage]:
        return {key: _little_endian(storage) for storage, key in self.keys.items()}


def _cut_out(use: StorageUse) -> StorageUse:
    assert use.window is not None
    assert use.storage.data is not None
    start, size = (count * use.storage.dtype.size_bytes for count in use.window)
    data = Window(use.storage.data, start, size)
    part = replace(use.storage, size_bytes=size, data=data, crc=None)
    return replace(use, storage=part, window=None)


def _little_endian(storage: Storage) -> Storage:
    if not storage.big_endian or storage.dtype.size_bytes == 1:
        return storage
    view = whole_view(storage, (storage.size_bytes // storage.dtype.size_bytes,), storage.dtype)
    from checkpoint_doctor.values.computed import Computed

    return Storage(storage.name, storage.size_bytes, storage.dtype, Computed(view))


def write_pickle(
    checkpoint: Checkpoint,
    keys: StorageKeys,
    pickle: Pickle | None = None,
    *,
    for_libtorch: bool = False,
) -> ByteSource:
    """Write the checkpoint's own graph; or a plain state dict if it has none."""
    from checkpoint_doctor.pickles.emit import emit_lazily

    node_for = TensorNodes()
    if pickle is None:
        graph = checkpoint.document
        pickle = graph if isinstance(graph, Pickle) else Pickle(_state_dict(checkpoint, node_for))
    return emit_lazily(
        pickle.root,
        protocol=output_protocol(pickle),
        # This also turns the calls of torch's first years into today's.
        replacements={
            id(t.handle.node): node_for(t) for t in checkpoint.tensors if isinstance(t.handle, Slot)
        },
        persistent=keys,
        effects=pickle.effects,
        for_libtorch=for_libtorch,
    )


def output_protocol(pickle: Pickle) -> int:
    """Use protocol 2 where that lets a default `torch.load` open the file."""
    return 2 if DEFAULT_GLOBALS.issuperset(pickle.globals) else pickle.protocol


def _state_dict(checkpoint: Checkpoint, node_for: TensorNodes) -> Node:
    tensors, group = checkpoint.tensors, checkpoint.groups.get("", Group(""))
    if [(t.key, t.group) for t in tensors] == [("", None)]:
        return node_for(tensors[0])
    items: list[Node] = [item for t in tensors if t.group == "" for item in (t.name, node_for(t))]
    items += [item for pair in group.others.items() for item in pair]
    node = CallNode(ORDERED_DICT, (), steps=[(Mutation.SET_ITEMS, items)])
    if group.modules is not None:
        node.add(Mutation.BUILD, Dict(["_metadata", metadata_table(group.modules)]))
    return node


def metadata_table(modules: dict[str, ModuleRecord]) -> Node:
    items = [item for path, record in modules.items() for item in (path, record.handle)]
    return CallNode(ORDERED_DICT, (), steps=[(Mutation.SET_ITEMS, items)])
