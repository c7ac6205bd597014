"""Tensors saved with `pickle.dump`: each storage is a whole legacy file inside the pickle."""

from checkpoint_doctor.core.defects import DamageError, Fault, malformed
from checkpoint_doctor.core.listing import Listing
from checkpoint_doctor.core.source import ByteSource
from checkpoint_doctor.formats.interface import Candidate, Format
from checkpoint_doctor.formats.pickled.document import enter_pickle
from checkpoint_doctor.formats.pickled.storages import use_of
from checkpoint_doctor.formats.torch_legacy import read_stream, starts_with_magic
from checkpoint_doctor.pickles.nodes import CallNode, Global, Node, bytes_in
from checkpoint_doctor.pickles.parse import parse

_LOAD_FROM_BYTES = "torch.storage._load_from_bytes"
_OPENINGS = (b"\x80\x02", b"\x80\x03", b"\x80\x04", b"\x80\x05")
# Protocols 0 and 1 have no mark of their own.
_OLD_OPENINGS = (b"(", b"}", b"]", b"c")


def read(candidate: Candidate) -> Listing | None:
    marked = candidate.head.startswith(_OPENINGS)
    if not marked and not candidate.head.startswith(_OLD_OPENINGS):
        return None
    listing = Listing(PLAIN_PICKLE.name)
    inner_globals: dict[str, Global] = {}
    unread: list[CallNode] = []

    def on_call(function: Node, arguments: Node) -> Node:
        call = CallNode(function, arguments)
        if call.path != _LOAD_FROM_BYTES:
            return call
        data = _bytes_of(arguments)
        if data is None or not starts_with_magic(data.read(0, 64)):
            unread.append(call)
            return call
        inner, table, end = read_stream(data)
        if use_of(inner.root) is None or end != data.size_bytes:
            raise malformed("A storage inside the pickle is broken.")
        inner_globals.update(inner.globals)
        listing.storages.extend(table.storages.values())
        return inner.root

    try:
        pickle = parse(candidate.source, persistent=_no_persistent_ids, call=on_call)
    except DamageError as error:
        if marked or error.defect.fault is Fault.OVER_LIMIT or b"torch" in candidate.head:
            raise
        return None
    if not marked and not pickle.globals:
        return None
    # The helper runs torch.load on its argument; what that would load is listed in its place.
    if listing.storages and not unread:
        del pickle.globals[_LOAD_FROM_BYTES]
    pickle.globals |= inner_globals
    enter_pickle(listing, pickle, obstacles=("a plain pickle, which is not a torch.save file",))
    if pickle.end < candidate.source.size_bytes:
        listing.neighbours = (
            f"{candidate.source.size_bytes - pickle.end:,} bytes after the pickle",
        )
        listing.notes.append("Bytes follow the first pickle; they were not examined.")
    return listing


def _no_persistent_ids(_: Node) -> Node:
    raise malformed(
        "This pickle refers to storages that are kept elsewhere. If it is the data.pkl of an "
        "unzipped checkpoint, give the folder instead."
    )


def _bytes_of(arguments: Node) -> ByteSource | None:
    return bytes_in(arguments[0]) if type(arguments) is tuple and len(arguments) == 1 else None


PLAIN_PICKLE = Format(
    name="pickle",
    loader="pickle.load",
    unsafe_load="pickle.load(file)",
    read=read,
    keeps_views=True,
    keeps_objects=True,
    successor="torch-zip",
)
