"""Reads one file, whatever its name, into an index."""

from checkpoint_doctor.core import limits
from checkpoint_doctor.core.defects import DamageError, Defect
from checkpoint_doctor.core.index import Checkpoint
from checkpoint_doctor.core.listing import Listing
from checkpoint_doctor.core.source import ByteSource
from checkpoint_doctor.formats.bounds import check_bounds
from checkpoint_doctor.formats.impostors import describe_impostor
from checkpoint_doctor.formats.interface import Candidate
from checkpoint_doctor.formats.registry import FILE_FORMATS, UNKNOWN
from checkpoint_doctor.formats.wrappers import read_wrapped


def read_file(source: ByteSource) -> Checkpoint:
    """Never raises for what is in the file: damage comes back as a defect."""
    candidate = Candidate(source)
    try:
        listing = _read(candidate, 0) or _lost(describe_impostor(candidate))
    except DamageError as error:
        listing = _lost(error.defect)
    listing.size_bytes = source.size_bytes
    return listing.finished()


def unreadable(defect: Defect, path: str = "") -> Checkpoint:
    return Checkpoint(UNKNOWN.name, path, defects=[defect])


def _lost(defect: Defect, format_name: str = UNKNOWN.name) -> Listing:
    return Listing(format_name, defects=[defect])


def _read(candidate: Candidate, depth: int) -> Listing | None:
    # A broken zip directory must not be blamed on the first format that happens to look at it.
    archive = candidate.archive
    for entry in FILE_FORMATS:
        try:
            listing = entry.read(candidate)
            if listing is not None:
                check_bounds(listing)
                listing.content = candidate.source
                if archive is not None and archive.surplus_bytes:
                    listing.neighbours += (f"{archive.surplus_bytes:,} bytes after its end",)
                return listing
        except DamageError as error:
            return _lost(error.defect, entry.name)
    if depth == limits.WRAPPER_DEPTH:
        return None
    return read_wrapped(candidate, lambda inner: _read(Candidate(inner), depth + 1))
