"""The tar format of torch's first releases."""

from checkpoint_doctor.core import limits
from checkpoint_doctor.core.defects import cut_short, malformed, over_limit
from checkpoint_doctor.core.dtypes import UINT8
from checkpoint_doctor.core.index import Storage, View
from checkpoint_doctor.core.listing import Listing
from checkpoint_doctor.core.source import ByteSource, Window
from checkpoint_doctor.files.reader import Cursor
from checkpoint_doctor.formats.interface import Candidate, Format
from checkpoint_doctor.formats.pickled.document import enter_pickle
from checkpoint_doctor.formats.pickled.storages import StorageUse, dtype_of_class
from checkpoint_doctor.formats.pickled.tensor_nodes import plain_tensor
from checkpoint_doctor.formats.stated import SHAPE_ERRORS, stated_dims, stated_layout
from checkpoint_doctor.formats.tars import is_tar, tar_members
from checkpoint_doctor.pickles.nodes import Global, Node, Persistent, text_of
from checkpoint_doctor.pickles.parse import parse

_MEMBERS = {"sys_info", "pickle", "tensors", "storages"}


class _Reader:
    def __init__(self) -> None:
        self.objects: dict[int, Node] = {}
        self.uses: dict[int, StorageUse] = {}
        self.storages: list[Storage] = []
        self.globals: dict[str, Global] = {}

    def next_pickle(self, cursor: Cursor) -> Node:
        pickle = parse(cursor.source, cursor.position)
        cursor.position = pickle.end
        self.globals |= pickle.globals
        return pickle.root

    def read_storages(self, cursor: Cursor) -> None:
        for _ in range(self.next_pickle(cursor)):
            key, device, kind = self.next_pickle(cursor)
            dtype = dtype_of_class(kind) or UINT8
            size_bytes = stated_dims(cursor.unpack("<q"))[0] * dtype.size_bytes
            data = Window(cursor.source, cursor.position, size_bytes)
            cursor.position += size_bytes
            storage = Storage(
                str(_number(key)), size_bytes, dtype, data, device=text_of(device) or "cpu"
            )
            self.storages.append(storage)
            self.uses[_number(key)] = StorageUse(storage, dtype)
        for window in self.next_pickle(cursor):
            key, root, offset, count = stated_dims(window)
            storage = self.uses[root].storage
            if (offset + count) * storage.dtype.size_bytes > storage.size_bytes:
                raise malformed("A storage view reaches outside its storage.")
            self.uses[key] = StorageUse(storage, storage.dtype, (offset, count))
        self.objects = {key: Persistent(None, use) for key, use in self.uses.items()}

    def read_tensors(self, cursor: Cursor) -> None:
        for _ in range(self.next_pickle(cursor)):
            key, storage_key, _ = self.next_pickle(cursor)
            (rank,) = cursor.unpack("<I4x")
            if rank > limits.RANK:
                raise over_limit("A tensor's number of dimensions", limits.RANK)
            *sizes, offset = cursor.unpack(f"<{2 * rank + 1}q")
            use = self.uses[_number(storage_key)]
            offset += use.window[0] if use.window else 0
            placement = stated_layout(offset, sizes[:rank], sizes[rank:])
            self.objects[_number(key)] = plain_tensor(
                View(use.storage, *placement, use.storage.dtype)
            )

    def resolve(self, identifier: Node) -> Node:
        if type(identifier) is tuple:
            return identifier[0]
        return self.objects[int(text_of(identifier) or _number(identifier))]


def _number(node: Node) -> int:
    return stated_dims([node])[0]


def read(candidate: Candidate) -> Listing | None:
    if not is_tar(candidate.head):
        return None
    members, whole = tar_members(candidate.source)
    if not members or not _MEMBERS.issuperset(members):
        return None
    if not whole or not members.keys() >= _MEMBERS - {"sys_info"}:
        raise cut_short("This checkpoint in torch's old tar format is cut short.")
    try:
        return _read_members(members)
    except SHAPE_ERRORS as error:
        raise malformed("The tar file's list of storages or tensors is broken.") from error


def _read_members(members: dict[str, ByteSource]) -> Listing:
    reader = _Reader()
    reader.read_storages(Cursor(members["storages"]))
    reader.read_tensors(Cursor(members["tensors"]))
    pickle = parse(members["pickle"], persistent=reader.resolve)
    pickle.globals |= reader.globals
    listing = Listing(TORCH_TAR.name, storages=reader.storages)
    enter_pickle(listing, pickle, obstacles=("the legacy .tar format",))
    return listing


TORCH_TAR = Format(
    name="torch-tar",
    loader="torch.load(weights_only=False)",
    read=read,
    keeps_views=True,
    keeps_objects=True,
    successor="torch-zip",
)
