"""What torch.save wrote before 1.6: five pickles, then the storages."""

import struct
from dataclasses import replace

from checkpoint_doctor.core.defects import DamageError, Fault, Remedy, malformed
from checkpoint_doctor.core.index import Checkpoint, Storage
from checkpoint_doctor.core.listing import Listing
from checkpoint_doctor.core.source import ByteSource, MemoryBytes, Window, filled_bytes
from checkpoint_doctor.formats import torch_zip
from checkpoint_doctor.formats.bounds import report_truncation
from checkpoint_doctor.formats.interface import Blueprint, Candidate
from checkpoint_doctor.formats.pickled.document import enter_pickle
from checkpoint_doctor.formats.pickled.rewrite import StorageKeys, write_pickle
from checkpoint_doctor.formats.pickled.storages import StorageTable, has_storage_class
from checkpoint_doctor.pickles.nodes import Dict, Node, Pickle, text_of
from checkpoint_doctor.pickles.parse import parse

_MAGIC = 0x1950A86A20F9469CFC6C
_VERSION = 1001
_TYPE_SIZES = Dict(["short", 2, "int", 4, "long", 4])
_SYSTEM = Dict(["protocol_version", _VERSION, "little_endian", True, "type_sizes", _TYPE_SIZES])
_COUNT = struct.Struct("<q")
_TRAILER = "#trailing bytes"


class Counted(ByteSource):
    """A storage after its element count. The count is checked on first use, to spare a read."""

    def __init__(self, source: ByteSource, position: int, storage: Storage) -> None:
        self._count: Window | None = Window(source, position, _COUNT.size)
        self._expected = storage.size_bytes // storage.dtype.size_bytes
        self._data = Window(source, position + _COUNT.size, storage.size_bytes)
        self.size_bytes = self._data.size_bytes
        self.end = position + _COUNT.size + storage.size_bytes

    def base(self) -> tuple[ByteSource, int]:
        count = self._count
        if count is not None and count.read_all() != _COUNT.pack(self._expected):
            raise malformed(
                "A storage's stated length disagrees with the pickle. Loading fails with \"storage "
                'has wrong byte size".'
            )
        self._count = None
        return self._data.base()

    def read_into(self, offset: int, buffer: memoryview) -> None:
        source, start = self.base()
        source.read_into(start + offset, buffer)


def starts_with_magic(head: bytes) -> bool:
    try:
        first = parse(MemoryBytes(head[:64])).root
    except DamageError:
        return False
    return type(first) is int and first == _MAGIC


def read_stream(source: ByteSource) -> tuple[Pickle, StorageTable, int]:
    """Return the main pickle, its storages, and the size that the stream should have."""
    magic = parse(source)
    version = parse(source, magic.end)
    if type(version.root) is not int or version.root != _VERSION:
        raise malformed('The format version is wrong. Loading fails: "Invalid protocol version".')
    system = parse(source, version.end, _no_storages)
    table = StorageTable()
    pickle = parse(source, system.end, table)
    listed = parse(source, pickle.end, _no_storages)
    # Every one of these pickles is run by torch.load, so every one counts.
    for other in (magic, version, system, listed):
        pickle.globals |= other.globals
        pickle.unusual_opcodes |= other.unusual_opcodes
    keys = [text_of(key) or "" for key in listed.root] if type(listed.root) is list else None
    if keys is None or sorted(keys) != sorted(table.storages):
        raise malformed("The list of storages disagrees with the pickle.")
    storages = [table.storages[key] for key in keys]
    source, position = _without_reserved_space(source, listed.end, storages), listed.end
    for storage in storages:
        storage.data = counted = Counted(source, position, storage)
        position = counted.end
    return pickle, table, position


def _no_storages(_: Node) -> Node:
    raise malformed("The file's own header refers to a storage.")


def _without_reserved_space(source: ByteSource, start: int, storages: list[Storage]) -> ByteSource:
    """Zeros where the last storage's count should be show that a download never got there."""
    position = start + sum(_COUNT.size + storage.size_bytes for storage in storages[:-1])
    if storages and storages[-1].size_bytes and (filled := filled_bytes(source)) <= position:
        return Window(source, 0, filled)
    return source


def read(candidate: Candidate) -> Listing | None:
    if not starts_with_magic(candidate.head):
        return None
    source = candidate.source
    pickle, table, end = read_stream(source)
    listing = Listing(TORCH_LEGACY.name, storages=list(table.storages.values()))
    enter_pickle(listing, pickle, obstacles=("class sources",) if table.has_module_sources else ())
    if end > source.size_bytes:
        report_truncation(listing, end - source.size_bytes, "unexpected EOF")
    elif not all(storage.complete for storage in listing.storages):
        report_truncation(listing, end - filled_bytes(source), "storage has wrong byte size")
    elif end < source.size_bytes:
        rest = Window(source, end, source.size_bytes)
        listing.attachments[_TRAILER] = Storage(_TRAILER, rest.size_bytes, data=rest, pinned=True)
        listing.storages.append(listing.attachments[_TRAILER])
        listing.extras[_TRAILER] = f"<{rest.size_bytes:,} bytes>"
        listing.notes.append("Bytes follow the checkpoint, perhaps a second one; not examined.")
    newer = [
        t.key for t in listing.tensors if t.view.storage and not has_storage_class(t.view.dtype)
    ]
    if newer:
        template = "torch saves these dtypes in the legacy format, but fails to load them from it."
        hint = "`fix --to torch` converts the file to the zip format."
        listing.report(Fault.ARCHIVE_LAYOUT, template, hint, newer, Remedy.REWRITE)
    return listing


def write(checkpoint: Checkpoint) -> Blueprint:
    from checkpoint_doctor.pickles.emit import emit

    keys = StorageKeys(legacy=True)
    pickle = write_pickle(checkpoint, keys)
    payloads = dict(sorted(keys.payloads().items()))
    blueprint = Blueprint()
    blueprint.append(emit(_MAGIC) + emit(_VERSION) + emit(_SYSTEM))
    blueprint.append(Storage("", pickle.size_bytes, data=pickle))
    blueprint.append(emit(list(payloads)))
    for storage in payloads.values():
        blueprint.append(_COUNT.pack(storage.size_bytes // storage.dtype.size_bytes))
        blueprint.append(storage)
    if _TRAILER in checkpoint.attachments:
        blueprint.append(checkpoint.attachments[_TRAILER])
    return blueprint


TORCH_LEGACY = replace(
    torch_zip.PICKLED,
    name="torch-legacy",
    family="torch",
    shard_suffix=".bin",
    read=read,
    write=write,
    holds=has_storage_class,
    has_checksums=False,
    hides_reserved_space=True,
)
