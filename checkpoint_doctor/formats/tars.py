"""Lists a tar file's members without extracting them."""

from checkpoint_doctor.core import limits
from checkpoint_doctor.core.source import ByteSource, Window
from checkpoint_doctor.files.reader import SourceStream


def is_tar(head: bytes) -> bool:
    return head[257:262] == b"ustar"


def tar_members(source: ByteSource) -> tuple[dict[str, ByteSource], bool]:
    """Return the regular files by name, and whether the archive could be read to its end."""
    import tarfile

    members: dict[str, ByteSource] = {}
    try:
        with tarfile.open(fileobj=SourceStream(source), mode="r:") as archive:
            for count, member in enumerate(archive):
                if member.isreg():
                    members[member.name] = Window(source, member.offset_data, member.size)
                if member.size < 0 or count > limits.TENSORS:
                    return members, False
    except (tarfile.TarError, ValueError, OverflowError, RecursionError, MemoryError):
        return members, False
    return members, True
