"""Checkpoints inside a gzip, bzip2, xz, tar or zip."""

import importlib
import posixpath
from collections.abc import Callable, Iterator
from contextlib import suppress
from io import BufferedIOBase
from itertools import chain

from checkpoint_doctor.core import limits
from checkpoint_doctor.core.defects import (
    DamageError,
    Fault,
    Remedy,
    cut_short,
    damage,
    malformed,
    over_limit,
)
from checkpoint_doctor.core.errors import DoctorError
from checkpoint_doctor.core.findings import Severity
from checkpoint_doctor.core.listing import Listing
from checkpoint_doctor.core.source import ByteSource, MemoryBytes
from checkpoint_doctor.files.place import escapes_folder
from checkpoint_doctor.files.reader import SourceStream
from checkpoint_doctor.files.spill import spill
from checkpoint_doctor.formats.bounds import check_bounds, report_escaping_entries
from checkpoint_doctor.formats.interface import Candidate
from checkpoint_doctor.formats.loose_records import read_records
from checkpoint_doctor.formats.several import several_as_one
from checkpoint_doctor.formats.tars import is_tar, tar_members

# Returns None for what is not a checkpoint.
ReadInner = Callable[[ByteSource], Listing | None]

_COMPRESSORS = {b"\x1f\x8b": "gzip", b"BZh": "bz2", b"\xfd7zXZ\0": "lzma"}
_WORTH_OPENING = (b"PK\3\4", b"\x80", b"\x93NUMPY", b"GGUF", *_COMPRESSORS)
_SETTINGS = (".json", ".yaml", ".yml")
_MOST_MEMBERS_TRIED = 1000
_HEAD_BYTES = 512


def read_wrapped(candidate: Candidate, read_inner: ReadInner) -> Listing | None:
    source, archive = candidate.source, candidate.archive
    if archive is not None and not archive.lost_directory:
        members = {name: record.data for name, record in archive.records.items()}
        inner, names = _checkpoints_in("zip", members, read_inner)
        if inner is not None:
            inner.storages += [archive.records[name].as_storage() for name in names]
            inner.content = inner.content or source
        return inner
    if is_tar(candidate.head):
        members = tar_members(source)[0]
        if _is_unzipped(members):
            check_bounds(unzipped := read_records(members))
            return unzipped
        return _checkpoints_in("tar", members, read_inner)[0]
    module = next((m for mark, m in _COMPRESSORS.items() if candidate.head.startswith(mark)), None)
    if module is None:
        return None
    kind = {"lzma": "xz", "bz2": "bzip2"}.get(module, module)
    blocks = _decompress(module, kind, source)
    first = b""
    while len(first) < _HEAD_BYTES and (block := next(blocks, b"")):
        first += block
    if not _might_be_checkpoint(MemoryBytes(first)):
        raise _holds_none(kind)
    content = spill(chain([first], blocks))
    return _checkpoints_in(kind, {"": content}, read_inner)[0]


def _is_unzipped(members: dict[str, ByteSource]) -> bool:
    folders = [n.removesuffix("data.pkl") for n in members if posixpath.basename(n) == "data.pkl"]
    return len(folders) == 1 and all(folders[0] + name in members for name in ("version", "data/0"))


def _decompress(module: str, kind: str, source: ByteSource) -> Iterator[bytes]:
    limit, total = limits.decompressed_bytes(source.size_bytes), 0
    library = importlib.import_module(module)
    try:
        stream: BufferedIOBase = library.open(SourceStream(source), "rb")
        with stream:
            while block := stream.read1(limits.MIB):
                total += len(block)
                if total > limit:
                    raise over_limit("The decompressed size in bytes", limit)
                yield block
    except (DamageError, DoctorError):
        raise
    except EOFError as error:
        # What came out may be worth salvaging; the checkpoint's own reader says what is lost.
        if not total:
            raise cut_short("This {wrapper} file ends before any content.", wrapper=kind) from error
    # Each library has its own exception, with no common base.
    except Exception as error:
        template = "This {wrapper} file cannot be decompressed: {error}."
        raise malformed(template, wrapper=kind, error=str(error)) from error


def _might_be_checkpoint(source: ByteSource) -> bool:
    head = source.read(0, _HEAD_BYTES)
    old_legacy = head.startswith(b"L1195")
    return head.startswith(_WORTH_OPENING) or head[8:9] == b"{" or is_tar(head) or old_legacy


def _holds_none(kind: str) -> DamageError:
    template = "This is not a checkpoint: it is a {wrapper} file, and holds none."
    return damage(Fault.NOT_A_CHECKPOINT, template, "Check the path.", wrapper=kind)


def _report_wrapper(inner: Listing, kind: str, name: str, has_settings: bool) -> None:
    template = "This {wrapper} file holds {member}. torch.load does not look inside it."
    hint, severity = "`fix` unwraps it.", Severity.ERROR
    # TabNet and NeMo save their weights in an archive, beside a file of settings.
    if has_settings:
        hint = "Nothing to do, if its own library loads it. `fix` writes the checkpoint alone."
        severity = Severity.INFO
    fault, member = Fault.NOT_A_CHECKPOINT, name or "a checkpoint"
    inner.report(fault, template, hint, (), Remedy.REWRITE, severity, wrapper=kind, member=member)


def _checkpoints_in(
    kind: str, members: dict[str, ByteSource], read_inner: ReadInner
) -> tuple[Listing | None, list[str]]:
    """Return the index, and the names of the members that it is of."""
    members = {name: data for name, data in members.items() if "__MACOSX/" not in name}
    found = {}
    for name, data in list(members.items())[:_MOST_MEMBERS_TRIED]:
        with suppress(*([DamageError] if len(members) > 1 else [])):
            worth_it = name.endswith(".dat") or _might_be_checkpoint(data)
            if worth_it and (listing := read_inner(data)) is not None:
                found[name] = listing
    if len(found) > 1 and kind == "zip" and not any(map(escapes_folder, members)):
        return several_as_one(found, [name for name in members if name not in found]), list(found)
    if len(found) > 1:
        template = "This {wrapper} archive holds several checkpoints: {members}."
        hint = "Unpack it, and give the folder or one file."
        raise damage(Fault.NOT_A_CHECKPOINT, template, hint, wrapper=kind, members=list(found))
    if not found and kind != "zip":
        raise _holds_none(kind)
    if not found:
        return None, []
    ((name, inner),) = found.items()
    inner.neighbours += tuple(other for other in members if other != name)
    _report_wrapper(inner, kind, name, any(member.endswith(_SETTINGS) for member in members))
    if outside := [member for member in members if member and escapes_folder(member)]:
        report_escaping_entries(inner, outside, Remedy.REWRITE)
    return inner, [name]
