"""How a pickle refers to storages."""

from dataclasses import dataclass

from checkpoint_doctor.core import limits
from checkpoint_doctor.core.defects import malformed, over_limit
from checkpoint_doctor.core.dtypes import DTYPES, UINT8, DType
from checkpoint_doctor.core.index import Storage
from checkpoint_doctor.core.layout import as_dims
from checkpoint_doctor.pickles.nodes import Global, Node, Persistent, named, text_of

TYPE_NAMES = {
    "Double": "float64",
    "Float": "float32",
    "Half": "float16",
    "BFloat16": "bfloat16",
    "Long": "int64",
    "Int": "int32",
    "Short": "int16",
    "Char": "int8",
    "Byte": "uint8",
    "Bool": "bool",
    "ComplexFloat": "complex64",
    "ComplexDouble": "complex128",
    "QInt8": "qint8",
    "QUInt8": "quint8",
    "QInt32": "qint32",
    "QUInt4x2": "quint4x2",
    "QUInt2x4": "quint2x4",
}
_DTYPE_OF_CLASS = {f"{name}Storage": DTYPES[dtype] for name, dtype in TYPE_NAMES.items()}
_CLASS_OF_DTYPE = {dtype: named(f"torch.{name}") for name, dtype in _DTYPE_OF_CLASS.items()}
_UNTYPED = named("torch.storage.UntypedStorage")


@dataclass(slots=True, eq=False)
class StorageUse:
    """One mention of a storage. Files from before torch 0.4 can mention a window of one."""

    storage: Storage
    # None for an untyped storage.
    dtype: DType | None
    # Offset and count, in elements.
    window: tuple[int, int] | None = None
    # Another device tag than the storage was read with.
    tag: str | None = None

    @property
    def device(self) -> str:
        return self.tag or self.storage.device


def has_storage_class(dtype: DType) -> bool:
    """Newer dtypes have none, and are saved through `_rebuild_tensor_v3`."""
    return dtype in _CLASS_OF_DTYPE


def storage_class(dtype: DType | None) -> Global:
    return _UNTYPED if dtype is None else _CLASS_OF_DTYPE[dtype]


def dtype_of_class(node: Node) -> DType | None:
    if type(node) is Global and node.name in _DTYPE_OF_CLASS:
        return _DTYPE_OF_CLASS[node.name]
    if type(node) is Global and node.name in ("UntypedStorage", "_UntypedStorage"):
        return None
    raise malformed("A storage has a class that torch does not know.")


def use_of(node: Node) -> StorageUse | None:
    target = node.target if type(node) is Persistent else None
    return target if type(target) is StorageUse else None


class StorageTable:
    """Resolves persistent ids while a pickle is parsed."""

    def __init__(self) -> None:
        self.storages: dict[str, Storage] = {}
        self.has_module_sources = False

    def __call__(self, identifier: Node) -> Persistent:
        length = len(identifier) if type(identifier) is tuple else 0
        kind = identifier[0] if length else None
        kind = kind if type(kind) is str else text_of(kind)
        if kind == "module" and length > 1:
            self.has_module_sources = True
            return Persistent(identifier)
        if kind != "storage" or length not in (5, 6):
            raise malformed("The pickle refers to something outside itself that is not a storage.")
        dtype = dtype_of_class(identifier[1])
        key, device, count = identifier[2], identifier[3], identifier[4]
        if type(key) is not str or type(device) is not str:
            key = str(key) if type(key) is int and key.bit_length() < 128 else text_of(key)
            device = text_of(device)
        if key is None or device is None or type(count) is not int:
            raise malformed("A storage lacks its key, its device or its length.")
        if not 0 <= count <= limits.INT64_MAX:
            raise malformed("Storage {storage} has an impossible length.", storage=key)
        storage = self.storages.get(key)
        if storage is None:
            if len(self.storages) >= limits.TENSORS:
                raise over_limit("The number of storages", limits.TENSORS)
            element = dtype or UINT8
            storage = self.storages[key] = Storage(key, count * element.size_bytes, element)
            storage.device = device
        window = _window(identifier[5], count) if length == 6 else None
        # The id is made anew on writing, so the old one need not fill memory.
        return Persistent(None, StorageUse(storage, dtype, window))


def _window(node: Node, storage_count: int) -> tuple[int, int] | None:
    if node is None:
        return None
    numbers = as_dims(node[1:]) if type(node) is tuple and len(node) == 3 else None
    if numbers is None or sum(numbers) > storage_count:
        raise malformed("A storage view reaches outside its storage.")
    return numbers[0], numbers[1]
