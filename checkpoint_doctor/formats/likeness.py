"""Tells, cheaply, whether a file that nobody named might be weights."""

import re

from checkpoint_doctor.core.defects import DamageError, Fault
from checkpoint_doctor.core.errors import ReadError
from checkpoint_doctor.core.suffixes import WEIGHT_SUFFIXES
from checkpoint_doctor.files.place import Place
from checkpoint_doctor.formats import npy, torchsharp
from checkpoint_doctor.formats.detect import read_file
from checkpoint_doctor.formats.folders.shard_names import is_index
from checkpoint_doctor.formats.interface import Candidate
from checkpoint_doctor.formats.torch_legacy import starts_with_magic

_OTHER_SUFFIXES = re.compile(
    r"\.(py[ci]?|ipynb|md|rst|txt|log|jsonl?|ya?ml|toml|cfg|ini|[ct]sv|html?|css|[jt]s|sh|lock|png|jpe?g|gif"
    r"|svg|webp|pdf|wav|flac|mp[34]|onnx|h5|so|gitattributes|gitignore)$"
    r"|^openvino_.*\.bin$",
    re.I,
)
_DOCUMENT = re.compile(r"license|readme|notice", re.I)
# Many other files end in these, so the name or the content must say more.
_AMBIGUOUS_SUFFIXES = (".bin", ".dat", ".pkl", ".pickle")
_COMPRESSED = re.compile(r"\.(gz|bz2|xz)$")
_ARCHIVE = re.compile(r"\.(zip|tar|tgz)$")
# What trainers save beside the weights.
_TRAINER_STATE = re.compile(
    r"(optimizer|scheduler|scaler|rng_state|random_states|training_args)(_\d+)?\.\w+"
)
_WEIGHTY_NAME = re.compile(r"model|weight|ckpt|checkpoint|adapter|optim|lora|state", re.I)
_FAILED_DOWNLOADS = (b"version https://git-lfs", b"<!doctype", b"<html", b'{"error')


def is_plainly_something_else(name: str) -> bool:
    is_document = _DOCUMENT.match(name) and not name.endswith(WEIGHT_SUFFIXES + _AMBIGUOUS_SUFFIXES)
    return bool(is_document or _OTHER_SUFFIXES.search(name)) and not is_index(name)


def is_trainer_state(name: str) -> bool:
    return _TRAINER_STATE.fullmatch(name) is not None


def may_be_weights(place: Place) -> bool:
    """A file that is named like weights counts even if it cannot be read."""
    name = _COMPRESSED.sub("", place.name.lower())
    # macOS leaves such files beside the real ones on other disks.
    if name.startswith("._"):
        return False
    if is_plainly_something_else(place.name) or is_plainly_something_else(name):
        return False
    if name.endswith(WEIGHT_SUFFIXES) and (not name.endswith(".bin") or _WEIGHTY_NAME.search(name)):
        return True
    ambiguous = name.endswith(_AMBIGUOUS_SUFFIXES)
    try:
        if _ARCHIVE.search(name) and _WEIGHTY_NAME.search(name):
            held = read_file(place.open())
            if held.tensors or any(defect.fault is Fault.TRUNCATED for defect in held.defects):
                return True
        return _has_telling_content(Candidate(place.open()), name, ambiguous)
    except (ReadError, DamageError):
        return ambiguous


def _has_telling_content(candidate: Candidate, name: str, ambiguous: bool) -> bool:
    head = candidate.head
    # `.model` is SentencePiece's suffix.
    weighty = _WEIGHTY_NAME.search(name.removesuffix(".model")) is not None
    if not any(head):
        return ambiguous and weighty
    if head.lower().lstrip(b"\xef\xbb\xbf \r\n").startswith(_FAILED_DOWNLOADS):
        return name.endswith(".bin") or weighty
    if head.startswith(b"PK\3\4"):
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
    return ambiguous and torchsharp.read(candidate) is not None
