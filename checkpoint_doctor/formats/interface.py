"""What a format module provides."""

from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, field
from functools import cached_property
from typing import Literal

from checkpoint_doctor.core.dtypes import DType
from checkpoint_doctor.core.index import Checkpoint, Storage
from checkpoint_doctor.core.listing import Listing
from checkpoint_doctor.core.source import ByteSource
from checkpoint_doctor.formats.zips.archive import Archive
from checkpoint_doctor.formats.zips.directory import read_archive

Crcs = Mapping[Storage, int]


class Candidate:
    """A file whose format is not known yet. Formats share what was read to find out."""

    def __init__(self, source: ByteSource) -> None:
        self.source = source
        self.head = source.read(0, 1024)

    @cached_property
    def archive(self) -> Archive | None:
        return read_archive(self.source) if self.head.startswith(b"PK\3\4") else None

    def has_record(self, name: str) -> bool:
        return self.archive is not None and self.archive.folder_of(name) is not None


@dataclass(slots=True)
class Blueprint:
    """Where every byte of an output goes. Payloads can be written in any order, by any thread."""

    size_bytes: int = 0
    payloads: list[tuple[int, Storage]] = field(default_factory=list)
    headers: list[tuple[int, bytes]] = field(default_factory=list)
    # Bytes that depend on the payloads' checksums.
    trailers: Callable[[Crcs], Iterable[tuple[int, bytes]]] = lambda _: ()
    # Whether it is an existing file, byte for byte.
    is_copy: bool = False

    def append(self, part: bytes | Storage) -> None:
        if isinstance(part, Storage):
            self.payloads.append((self.size_bytes, part))
            self.size_bytes += part.size_bytes
        else:
            self.headers.append((self.size_bytes, part))
            self.size_bytes += len(part)


@dataclass(frozen=True, slots=True, kw_only=True)
class Format:
    """All that is known about one format. Other code asks these fields, not the format's name."""

    name: str
    # Returns None for a file of another format. A folder's or a wrapper's format has no reader.
    read: Callable[[Candidate], Listing | None] = lambda _: None
    write: Callable[[Checkpoint], Blueprint] | None = None
    # The format that a repair converts to by default, where this one is no longer written.
    successor: str | None = None
    # The format that is written instead when `--to` names this one for an optimizer's state.
    for_optimizers: str | None = None
    # For a set of pieces: what to know about the whole that `fix` makes of them.
    once_gathered: str = ""

    # --- Its names ---
    # What `--to` calls it.
    to: str | None = None
    # A name for it and its kin together, as in `allowed-formats`.
    family: str | None = None
    # The suffixes that promise this format, and those that are usual but promise nothing.
    suffixes: tuple[str, ...] = ()
    other_suffixes: tuple[str, ...] = ()
    # The formats under whose suffixes it still loads. Many use torch's `.bin` rightly.
    may_be_named_as: tuple[str, ...] = ("torch-zip",)
    # Set if a folder of shards can be in this format.
    shard_suffix: str | None = None

    # --- What it can hold ---
    holds: Callable[[DType], bool] = lambda _: True
    holds_name: Callable[[str], bool] = lambda _: True
    # Whether it keeps strides, shared storages and tensors that are not dense.
    keeps_views: bool = False
    # Whether it keeps nesting and objects that are not tensors.
    keeps_objects: bool = False
    # False if it keeps only some objects. Its `check_conversion` then accounts for the others.
    keeps_every_entry: bool = True
    keeps_metadata: bool = False
    holds_bare_tensor: bool = False
    # Whether `--extract` may stay in this format.
    holds_state_dict: bool = True
    # Whether it is a tree of modules with their code, rather than data.
    is_program: bool = False
    # Whether its library saves one of several tied keys, and records the others.
    records_ties: bool = False
    has_checksums: bool = False
    # Whether a download that reserved its space, and stopped, loads without complaint.
    hides_reserved_space: bool = False

    # Asked about a conversion from or to this format. Returns notes, or raises DoctorError.
    check_conversion: Callable[[Checkpoint], list[str]] = lambda _: []

    # --- Its loader ---
    # What to call to open it.
    loader: str
    # What it makes of the values; "other" if it does not run in Python.
    gives: Literal["tensors", "arrays", "other"] = "tensors"
    # Set if people would wrongly expect torch.load to open it. It ends the sentence "This is ...".
    described_as: str | None = None
    # Whether its loader refuses a pickle's foreign classes by default, or imports them unasked.
    refuses_globals: bool = True
    # The call that opens it even so.
    unsafe_load: str = "torch.load(file, weights_only=False)"
    # Globs of the names to which the loader gives a meaning without running them.
    own_globals: tuple[str, ...] = ()
