"""Tells, cheaply, whether a file that nobody named might be weights."""

import re

from checkpoint_doctor.core.defects import DamageError, Fault
from checkpoint_doctor.core.errors import ReadError
from checkpoint_doctor.files.place import Place, is_sidecar
from checkpoint_doctor.formats import known_names as known
from checkpoint_doctor.formats import npy, torchsharp, torchsharp_optimizer
from checkpoint_doctor.formats.detect import read_file
from checkpoint_doctor.formats.interface import Candidate
from checkpoint_doctor.formats.naming import WEIGHT_SUFFIXES
from checkpoint_doctor.formats.several import is_stable_baselines_zip
from checkpoint_doctor.formats.shard_names import is_index
from checkpoint_doctor.formats.torch_legacy import starts_with_magic

_COMPRESSED = re.compile(r"\.(gz|bz2|xz)$")
_ARCHIVE = re.compile(r"\.(zip|tar|tgz)$")
_FAILED_DOWNLOADS = (b"version https://git-lfs", b"<!doctype", b"<html", b'{"error')


def is_plainly_something_else(name: str) -> bool:
    name = name.lower()
    ends_as_weights = name.endswith(WEIGHT_SUFFIXES) or known.AMBIGUOUS_SUFFIXES.has(name)
    is_document = known.DOCUMENTS.has(name) and not ends_as_weights
    return is_sidecar(name) or ((is_document or known.OTHER_FILES.has(name)) and not is_index(name))


def is_trainer_state(name: str) -> bool:
    return known.TRAINER_STATE.has(name.lower())


def is_unread_format(name: str) -> bool:
    return known.UNREAD_FORMATS.has(name.lower()) and not is_sidecar(name)


def holds_data(place: Place) -> bool:
    """Tell whether this is a NumPy file in which nothing suggests weights."""
    name = _COMPRESSED.sub("", place.name.lower())
    if known.ARRAY_FILES_OF_WEIGHTS.has(name):
        return False
    if name.endswith(".npy"):
        return True
    try:
        if not name.endswith(".npz"):
            return not name.endswith(WEIGHT_SUFFIXES) and place.open().read(0, 6) == npy.MAGIC
        keys = [tensor.key.lower() for tensor in read_file(place.open()).tensors]
    except ReadError:
        return False
    named_as_parameters = sum(map(known.PARAMETER_NAMES.has, keys))
    return not any(map(known.PARAMETER_PATHS.has, keys)) and 2 * named_as_parameters <= len(keys)


def may_be_weights(place: Place) -> bool:
    """A file that is named like weights counts even if it cannot be read."""
    name = _COMPRESSED.sub("", place.name.lower())
    if is_plainly_something_else(place.name) or is_plainly_something_else(name):
        return False
    if name.endswith(WEIGHT_SUFFIXES) and (
        not name.endswith(".bin") or known.NAMES_OF_WEIGHTS.has(name)
    ):
        return True
    ambiguous = known.AMBIGUOUS_SUFFIXES.has(name)
    try:
        if _ARCHIVE.search(name) and known.NAMES_OF_WEIGHTS.has(name):
            held = read_file(place.open())
            if held.tensors or any(defect.fault is Fault.TRUNCATED for defect in held.defects):
                return True
        return _content_looks_like_weights(Candidate(place.open()), name, ambiguous)
    except (ReadError, DamageError):
        return ambiguous


def _content_looks_like_weights(candidate: Candidate, name: str, ambiguous: bool) -> bool:
    head = candidate.head
    # `.model` is SentencePiece's suffix.
    is_named_as_weights = known.NAMES_OF_WEIGHTS.has(name.removesuffix(".model"))
    if not any(head):
        return ambiguous and is_named_as_weights
    if head.lower().lstrip(b"\xef\xbb\xbf \r\n").startswith(_FAILED_DOWNLOADS):
        return name.endswith(".bin") or is_named_as_weights
    if head.startswith(b"PK\3\4"):
        if name.endswith(".zip") and is_stable_baselines_zip(candidate):
            return True
        # Every torch archive opens with one of these records.
        return re.match(rb"[^\0]*?/(data\.pkl|data/|version)", head[30:]) is not None and (
            ambiguous or candidate.has_record("data.pkl") or candidate.has_record("archive_format")
        )
    if (
        starts_with_magic(head)
        or head.startswith((b"GGUF", npy.MAGIC))
        or head[4:10] == b'\0\0\0\0{"'
    ):
        return True
    if head.startswith(b"\x80"):
        return b"_rebuild_tensor" in candidate.source.read(0, 1 << 16)
    return (
        ambiguous
        and (torchsharp.read(candidate) or torchsharp_optimizer.read(candidate)) is not None
    )
