"""The index: what a checkpoint holds and where, whatever its format. No values."""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from enum import Enum, StrEnum, auto
from math import prod
from typing import Any, NamedTuple

from checkpoint_doctor.core import layout, limits
from checkpoint_doctor.core.bundle import Role, settings_in
from checkpoint_doctor.core.defects import Defect
from checkpoint_doctor.core.dtypes import UINT8, DType, Kind
from checkpoint_doctor.core.layout import Dims
from checkpoint_doctor.core.pieces import Piece
from checkpoint_doctor.core.source import ByteSource


@dataclass(slots=True, eq=False)
class Storage:
    """A run of bytes: in a file, or computed when they are read. Lost ones have no `data`."""

    name: str
    size_bytes: int
    dtype: DType = UINT8
    data: ByteSource | None = None
    crc: int | None = None
    device: str = "cpu"
    big_endian: bool = False
    # Something other than a tensor refers to it, so it must not be cut down to its views.
    pinned: bool = False
    # Keys whose values are computed from it, as a gathered tensor's are from its chunks.
    serves: tuple[str, ...] = ()

    @property
    def complete(self) -> bool:
        if self.size_bytes == 0:
            return True
        return self.data is not None and self.data.size_bytes >= self.size_bytes


class View(NamedTuple):
    """How to read values from a storage. Keys with equal views are tied."""

    storage: Storage | None
    offset_elements: int
    shape: Dims
    stride: Dims
    dtype: DType
    conj: bool = False
    neg: bool = False

    @property
    def numel(self) -> int:
        return prod(self.shape)

    @property
    def size_bytes(self) -> int:
        if self.dtype.size_bytes == 0 and self.storage is not None:
            return self.storage.size_bytes
        return prod(self.shape) * self.dtype.size_bytes

    @property
    def contiguous(self) -> bool:
        return layout.is_contiguous(self.shape, self.stride)

    @property
    def byte_range(self) -> tuple[int, int]:
        width = self.dtype.size_bytes
        start = self.offset_elements * width
        return start, start + layout.span(self.shape, self.stride) * width

    @property
    def readable(self) -> bool:
        """Whether every element lies within bytes that exist."""
        if self.storage is None or not self.storage.complete:
            return False
        return not self.reaches_outside

    @property
    def reaches_outside(self) -> bool:
        storage, offset, shape, stride, dtype, _, _ = self
        span = layout.span(shape, stride)
        return (
            bool(span)
            and storage is not None
            and (offset + span) * dtype.size_bytes > storage.size_bytes
        )

    @property
    def walkable(self) -> bool:
        """Whether each element can be visited in turn. A tiny file can describe trillions."""
        if self.storage is None or self.dtype.kind is Kind.FOREIGN or not self.readable:
            return False
        return self.size_bytes <= limits.decompressed_bytes(self.storage.size_bytes)

    def permuted(self, axes: Dims) -> "View":
        return self._replace(
            shape=layout.pick(self.shape, axes), stride=layout.pick(self.stride, axes)
        )


def whole_view(storage: Storage, shape: Dims, dtype: DType) -> View:
    return View(storage, 0, shape, layout.contiguous_stride(shape), dtype)


class Form(StrEnum):
    """Only dense tensors are ever rearranged; the others are carried through as they are."""

    DENSE = "dense"
    META = "meta"
    SPARSE = "sparse"
    QUANTIZED = "quantized"
    NESTED = "nested"
    WRAPPER = "wrapper"
    FOREIGN = "foreign"


_UNSTRIDED = (Form.SPARSE, Form.NESTED)


@dataclass(slots=True, eq=False)
class Tensor:
    """One key of a checkpoint, with the view that it names."""

    key: str
    # The path of the container that holds it under `name`; None for a loose attribute.
    group: str | None
    name: str
    view: View
    form: Form = Form.DENSE
    device: str = "cpu"
    requires_grad: bool = False
    # The dense tensors inside a sparse, quantized, nested or wrapper tensor.
    parts: tuple[View, ...] = ()
    subclass: str | None = None
    # A quantized tensor's scheme, scale and zero point, as text.
    coding: str | None = None
    shard: str | None = None
    # Whatever the format needs to write the tensor back.
    handle: object = None

    @property
    def leaf(self) -> str:
        return self.name.rpartition(".")[2]

    @property
    def strided(self) -> bool:
        return self.form not in _UNSTRIDED

    def storages(self) -> Iterator[Storage]:
        for view in (self.view, *self.parts):
            if view.storage is not None:
                yield view.storage


class GroupKind(Enum):
    MAPPING = auto()
    SEQUENCE = auto()
    MODULE = auto()
    OBJECT = auto()


class ModuleRecord(NamedTuple):
    """One entry of a state dict's `_metadata`."""

    version: int | None
    handle: object


@dataclass(slots=True, eq=False)
class Group:
    """A container of tensors: a candidate for a state dict."""

    path: str
    kind: GroupKind = GroupKind.MAPPING
    # Entries that are not tensors, by name, with their handles.
    others: dict[str, object] = field(default_factory=dict)
    modules: dict[str, ModuleRecord] | None = None
    handle: object = None


@dataclass(frozen=True, slots=True)
class Optimizer:
    """An optimizer's state dict, found at `path`."""

    path: str
    # The ids in each parameter group, which name the entries of `state`.
    groups: tuple[tuple[str, ...], ...]
    names: dict[str, str]
    # Those of the first group, as short text.
    settings: dict[str, str] = field(default_factory=dict)


@dataclass(frozen=True, slots=True)
class PickleFacts:
    """What decides whether a default `torch.load` opens a pickle."""

    protocol: int
    globals: tuple[str, ...]
    # What `weights_only=True` refuses, apart from globals.
    obstacles: tuple[str, ...]


@dataclass(frozen=True, slots=True)
class Folder:
    """The weight files of a folder, which a repair writes again under their own names."""

    shards: dict[str, "Checkpoint"]
    index_name: str | None
    index: dict[str, object]
    # In a pipeline: the checkpoints that the shards belong to, by their folders.
    components: Mapping[str, "Checkpoint"] = field(default_factory=dict)


@dataclass(frozen=True, slots=True, eq=False)
class Part:
    """One file or inner folder of a bundle. Nothing is read until it is asked for."""

    # Its path within the folder.
    name: str
    role: Role
    source: Callable[[], ByteSource]
    checkpoint: Callable[[], "Checkpoint"]

    @property
    def folder(self) -> str:
        return self.name.rpartition("/")[0]

    def settings(self) -> dict[str, Any]:
        return settings_in(self.source())


@dataclass(frozen=True, slots=True)
class Bundle:
    """The parts of one checkpoint. `kind` names the module of `bundles/` that found them."""

    kind: str
    parts: tuple[Part, ...]
    # Whether a model told how to read it, so that a reading without one gives another index.
    is_read_for_model: bool = False

    def having(self, role: Role) -> list[Part]:
        return [part for part in self.parts if part.role is role]

    def part(self, name: str) -> Part | None:
        return next((part for part in self.parts if part.name == name), None)

    def with_parts(self, parts: Iterable[Part]) -> "Bundle":
        """Add parts, in place of those of the same names."""
        by_name = {part.name: part for part in (*self.parts, *parts)}
        return replace(self, parts=tuple(by_name.values()))


@dataclass(frozen=True, slots=True, eq=False)
class Checkpoint:
    """What a checkpoint holds, whether it is stored or predicted. A reader fills a `Listing`."""

    format: str
    path: str = ""
    size_bytes: int = 0
    tensors: Sequence[Tensor] = ()
    storages: Sequence[Storage] = ()
    groups: Mapping[str, Group] = field(default_factory=dict)
    # Everything that is not a tensor, as short text by key.
    extras: Mapping[str, str] = field(default_factory=dict)
    metadata: Mapping[str, str] = field(default_factory=dict)
    optimizers: Sequence[Optimizer] = ()
    pickle: PickleFacts | None = None
    defects: Sequence[Defect] = ()
    notes: Sequence[str] = ()
    # Room was reserved for the values and they were never written, as under `skip_data`.
    placeholders: bool = False
    # Set if it is kept in several files.
    bundle: Bundle | None = None
    folder: Folder | None = None
    # Set if this is only part of a checkpoint.
    piece: Piece | None = None
    # Second copies of keys, in other shards than the ones that count.
    shadowed: Sequence[Tensor] = ()
    # The bytes of the checkpoint itself, without any archive around it.
    content: ByteSource | None = None
    # What else that archive or file holds, which a repair does not carry over.
    neighbours: tuple[str, ...] = ()
    # Further records of the format's own, such as TorchScript code, by name.
    attachments: Mapping[str, Storage] = field(default_factory=dict)
    # Whatever the format needs to write the checkpoint back.
    document: object = None


def keys_using(tensors: Sequence[Tensor], storages: set[Storage]) -> tuple[str, ...]:
    if not storages:
        return ()
    served = {key for storage in storages for key in storage.serves}
    return tuple(t.key for t in tensors if t.key in served or not storages.isdisjoint(t.storages()))


def tie_groups(tensors: Sequence[Tensor]) -> list[list[Tensor]]:
    """Return the sets of two or more keys that are the same view."""
    if len({tensor.view.storage for tensor in tensors}) == len(tensors):
        return []
    by_view: dict[View, list[Tensor]] = {}
    for tensor in tensors:
        if tensor.view.storage is not None and 0 not in tensor.view.shape:
            by_view.setdefault(tensor.view, []).append(tensor)
    return [tied for tied in by_view.values() if len(tied) > 1]
