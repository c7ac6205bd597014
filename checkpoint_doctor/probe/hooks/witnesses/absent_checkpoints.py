"""A checkpoint that the program looks for in vain, before it predicts with untrained weights.

Only a trial has this witness, since it slows down every `os.path.exists`. It is installed as Python
starts, so it imports torch only once the program has.
"""

from __future__ import annotations

import os
import re
import sys
from collections.abc import Iterator
from typing import TYPE_CHECKING, Any

from ...places import is_users
from .. import lines
from ..events import FileUse, Ran, Stack
from ..watch import Watch
from ..wrapping import Call, wrap
from .interface import testify

if TYPE_CHECKING:
    from ..first_calls import FirstCall

_SUFFIXES = (".pt", ".pth", ".pth.tar", ".ckpt", ".safetensors")
_FOLDER = re.compile(r"(?i)checkpoint|ckpt|weights")


class _Search:
    # The latest file or folder that was not there, and the lines that looked for it.
    path: str | None = None
    stack: Stack
    # The class of the first model that then predicted as initialised.
    model: str | None = None


def into_os_path(watch: Watch, module: Any) -> None:
    for name in ("exists", "isfile", "isdir"):
        wrap(watch, module, name, _looks_for, os.path)


def into_pathlib(watch: Watch, module: Any) -> None:
    for name in ("exists", "is_file", "is_dir"):
        wrap(watch, module.Path, name, _looks_for)


def into_torch(watch: Watch, torch: Any) -> None:
    from ..first_calls import FirstCalls

    wrap(watch, torch.serialization, "load", _looks_for, torch)
    watch.part(FirstCalls).listeners.append(_called)
    watch.endings.append(_ended)


def _names_weights(watch: Watch, path: str) -> bool:
    """A folder counts only until a file is missed, which says more."""
    if path.endswith(_SUFFIXES):
        return True
    if os.path.splitext(path)[1] or (watch.part(_Search).path or "").endswith(_SUFFIXES):
        return False
    return bool(_FOLDER.search(os.path.relpath(path or ".")))


def _looks_for(watch: Watch, call: Call) -> Iterator[None]:
    yield
    path = call.argument(0, "f")
    is_absent = call.result is False or isinstance(call.error, FileNotFoundError)
    if not is_absent or "torch" not in sys.modules or not _names_weights(watch, str(path)):
        return
    from ..first_calls import FirstCalls

    stack, search = lines.stack(), watch.part(_Search)
    # A library tries each name that a checkpoint may have.
    if is_users(stack[0][0]) and watch.is_first(("absent", lines.site(stack))):
        search.path, search.stack = os.path.abspath(path), stack
        watch.send(FileUse(kind="absent", path=search.path, stack=stack))
        watch.part(FirstCalls).expect(watch)


def _called(watch: Watch, call: FirstCall) -> None:
    from ..initialisers import Initial

    search = watch.part(_Search)
    if search.path and call.is_the_first and call.predicts and search.model is None:
        matrices = [tensor for tensor in call.layer.parameters() if tensor.dim() > 1]
        # Some may be initialised to constants, which have no origin.
        if 2 * sum(bool(watch.part(Initial).stack_of(matrix)) for matrix in matrices) > len(
            matrices
        ):
            search.model = type(call.layer).__name__
            watch.send(Ran(kind="ran", token=call.token, is_complete=False, predicts=True, used=[]))


def _ended(watch: Watch) -> None:
    """A program may train without an optimizer, and then writes the file that it looked for."""
    from ..sources import Sources

    search = watch.part(_Search)
    has_weights = bool(watch.part(Sources).with_weights())
    if search.path and search.model and not has_weights and not os.path.exists(search.path):
        testify(
            watch,
            "absent-checkpoint",
            search.path,
            search.stack,
            unless_it_trains=True,
            name=os.path.relpath(search.path),
            model=search.model,
        )
