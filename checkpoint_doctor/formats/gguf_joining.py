"""Presents the parts of a split GGUF as the bytes of one file, without copying them."""

import struct
from collections.abc import Sequence

from checkpoint_doctor.core.defects import malformed
from checkpoint_doctor.core.index import Checkpoint
from checkpoint_doctor.core.source import ByteSource, Joined, MemoryBytes
from checkpoint_doctor.formats.gguf import GGUF, raw_header


def joined(parts: Sequence[Checkpoint]) -> ByteSource:
    """The first part has all the metadata. Each must be a sound file."""
    sources = [part.content for part in parts if part.content and part.format == GGUF.name]
    headers = [raw_header(source) for source in sources]
    if len(headers) < len(parts) or len({header.order for header in headers}) > 1:
        raise malformed("The parts differ in their format or their byte order.")
    first, entries, data, offset = headers[0], [], list[ByteSource](), 0
    pairs = [pair for key, pair in first.pairs.items() if not key.startswith("split.")]
    for part, header in zip(parts, headers, strict=True):
        for tensor, entry in zip(part.tensors, header.entries, strict=True):
            storage = next(tensor.storages())
            assert storage.data is not None
            entries.append(entry + struct.pack(f"{first.order}Q", offset))
            padding = bytes(-storage.size_bytes % first.alignment)
            data += [storage.data, MemoryBytes(padding)]
            offset += storage.size_bytes + len(padding)
    counts = struct.pack(f"{first.order}QQ", len(entries), len(pairs))
    head = b"".join([sources[0].read(0, 8), counts, *pairs, *entries])
    return Joined([MemoryBytes(head + bytes(-len(head) % first.alignment)), *data])
