"""torch's own warning that a default has changed, in a model whose file is older than torch 1.6."""

from __future__ import annotations

import re
import warnings
from collections.abc import Iterator

from .. import lines
from ..sources import Sources
from ..watch import Watch
from ..wrapping import Call, wrap
from .interface import testify

_CHANGED = re.compile(
    r"Default (\w+).* changed to .* since (0\.\d+|1\.[0-5])\.\d.*specify (\w+)=(\w+) if the old",
    re.S,
)
# torch has written zip archives since 1.6, and a bare pickle before.
_LEGACY_HEAD = b"\x80\x02\x8a\x0a"


def into_torch(watch: Watch, _: object) -> None:
    wrap(watch, warnings, "_showwarnmsg", _shown)


def _is_legacy(path: str) -> bool:
    try:
        with open(path, "rb") as file:
            return file.read(len(_LEGACY_HEAD)) == _LEGACY_HEAD
    except OSError:
        return False


def _shown(watch: Watch, call: Call) -> Iterator[None]:
    found = _CHANGED.search(str(call.args[0].message))
    reads = [read for read in watch.part(Sources).with_weights() if found and read.holders]
    stack = lines.stack()
    # Outside of the model, as in an augmentation, the weights do not depend on it.
    is_in_a_model = any(path.endswith("module.py") and lines.is_torchs(path) for path, _ in stack)
    if found and reads and is_in_a_model and all(_is_legacy(read.path) for read in reads):
        fields = {"version": found[2], "argument": found[3], "old_value": found[4]}
        testify(watch, "default-changed", reads[0].path, stack, unless_it_trains=True, **fields)
    yield
