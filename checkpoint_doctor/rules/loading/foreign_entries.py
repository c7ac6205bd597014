"""The few entries of a file that keep a default `torch.load` from opening all the rest."""

import re
from collections import Counter
from collections.abc import Iterator
from typing import NamedTuple

from checkpoint_doctor.core.errors import DoctorError
from checkpoint_doctor.core.index import Checkpoint, GroupKind
from checkpoint_doctor.core.keys import is_module_state, join_key
from checkpoint_doctor.formats.pickled.plain.index import made_plain
from checkpoint_doctor.formats.pickled.safe_load import needs_of, parts_of
from checkpoint_doctor.pickles.nodes import Node, Pickle

_MOST_ENTRIES = 5
# Anything else could be read as a pattern or a flag.
_LITERAL_KEY = re.compile(r"\w[\w./-]*")


class ForeignEntries(NamedTuple):
    keys: tuple[str, ...]
    # Whether the rest holds harmless objects, which `--plain` must turn into data.
    needs_plain: bool


def foreign_entries(checkpoint: Checkpoint) -> ForeignEntries | None:
    """Return None unless the file opens without them, and they hold no tensor or array."""
    if checkpoint.format not in ("torch-zip", "torch-legacy") or checkpoint.folder:
        return None
    try:
        plain, counts = made_plain(checkpoint)
    except DoctorError:
        return None
    entries = dict(_refused_entries(plain))
    # `--drop` takes a tensor by its name as well as by its key.
    names = {tensor.name for tensor in plain.tensors}
    if not 0 < len(entries) <= _MOST_ENTRIES or not names.isdisjoint(entries):
        return None
    if not all(map(_LITERAL_KEY.fullmatch, entries)) or not _opens_without(plain, entries):
        return None
    return ForeignEntries(tuple(entries), needs_plain=bool(counts))


def _refused_entries(checkpoint: Checkpoint) -> Iterator[tuple[str, Node]]:
    for path, group in checkpoint.groups.items():
        for name, node in group.others.items() if group.kind is GroupKind.MAPPING else ():
            key = join_key(path, name)
            if key in checkpoint.groups or is_module_state(name):
                continue
            needs = needs_of(node)
            if not (needs.opens_by_default or needs.storages or needs.dtypes):
                yield key, node


def _opens_without(checkpoint: Checkpoint, entries: dict[str, Node]) -> bool:
    pickle = checkpoint.document
    if not isinstance(pickle, Pickle):
        return False
    # An object that is also held somewhere else stays in the file.
    to_skip = Counter(map(id, entries.values()))

    def kept_parts(node: Node) -> Iterator[Node]:
        for part in parts_of(node):
            if to_skip[id(part)] > 0:
                to_skip[id(part)] -= 1
            else:
                yield part

    return needs_of(pickle.root, pickle.effects, kept_parts).opens_by_default
