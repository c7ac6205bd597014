"""Helps the user's own `import` statements along: with the repository's roots, or a stand-in."""

from __future__ import annotations

import ast
import builtins
import linecache
import os
import sys
from contextlib import suppress
from importlib.machinery import PathFinder
from types import FrameType, SimpleNamespace
from typing import Any

from ..places import folders_up_to_repository, is_users
from .effects import executed, verb_of
from .stand_ins import StandIn

_SOURCE_FOLDERS = ("", "src", "lib")


def roots_for(path: str) -> list[str]:
    """Return the folders from which a file's imports may be meant to start, the nearest first."""
    folders = folders_up_to_repository(os.path.dirname(path))
    # A repository's own name can be its top package.
    folders += [os.getcwd(), os.path.dirname(folders[-1])]
    roots = (os.path.join(top, name) for top in folders for name in _SOURCE_FOLDERS)
    return [*dict.fromkeys(map(os.path.normpath, roots))]


class Imports:
    """Takes the place of `__import__`. Only the user's code gets stand-ins, never sys.modules."""

    def __init__(self, roots: list[str]) -> None:
        self._roots, self._import = roots, builtins.__import__
        self.absent: dict[str, None] = {}
        # The packages whose stand-ins were asked for a value, or for all of their names.
        self.asked: list[str] = []
        self.starred: list[str] = []

    def __call__(
        self, name: str, globals: Any = None, locals: Any = None, fromlist: Any = (), level: int = 0
    ) -> Any:
        if level or not is_users((globals or {}).get("__file__") or "<"):
            return self._import(name, globals, locals, fromlist, level)
        try:
            module = self._import(name, globals, locals, fromlist, level)
        except ImportError as error:
            if isinstance(error, ModuleNotFoundError) and self._add_root(name, error.name):
                return self(name, globals, locals, fromlist, level)
            if _has_fallback(sys._getframe(1)):
                raise
            return self._stand_in(name, fromlist, error)
        lacking = [item for item in fromlist or () if item != "*" and not hasattr(module, item)]
        if not lacking or self.is_own_module(name) or _has_fallback(sys._getframe(1)):
            return module
        # A library has dropped these names since the code was written.
        self.absent.update({f"{name}.{item}": None for item in lacking})
        absent = StandIn(name, self.asked)
        return SimpleNamespace(
            **{n: getattr(absent if n in lacking else module, n) for n in fromlist}
        )

    def is_own_module(self, name: str) -> bool:
        known = getattr(sys.modules.get(name.partition(".")[0]), "__dict__", None)
        if name == "." or known is None:
            folders = [os.path.join(root, name) for root in self._roots]
            return name == "." or any(
                os.path.isdir(f) or os.path.isfile(f"{f}.py") for f in folders
            )
        return is_users(known.get("__file__") or next(iter(known.get("__path__", ())), "<"))

    def _add_root(self, name: str, missing: str | None) -> bool:
        top, _, rest = name.partition(".")
        for root in self._roots if missing == top else ():
            spec = PathFinder.find_spec(top, [root]) if root not in sys.path else None
            # Any folder passes for a package, such as the logs in wandb/.
            if spec is not None and (spec.origin or _holds_code(os.path.join(root, top), rest)):
                sys.path.append(root)
                return True
        return False

    def _stand_in(self, name: str, fromlist: Any, error: ImportError) -> Any:
        top = name.partition(".")[0]
        if not isinstance(error, ModuleNotFoundError) and self.is_own_module(name):
            raise error
        self.absent[error.name or name if top in sys.modules else top] = None
        if "*" in (fromlist or ()):
            self.starred.append(top)
        # `import torch.utils.tensorboard` binds torch, which is there.
        real = None if fromlist else sys.modules.get(top)
        return real or StandIn(name if fromlist else top, self.asked)


def _holds_code(folder: str, inner: str) -> bool:
    if inner and os.path.isdir(os.path.join(folder, inner.partition(".")[0])):
        return True
    return any(name.endswith(".py") for name in os.listdir(folder))


def _has_fallback(frame: FrameType | None) -> bool:
    """Tell whether the user's code expects that this import may fail, and goes on without it."""
    while frame is not None:
        path, line = frame.f_code.co_filename, frame.f_lineno
        with suppress(SyntaxError, ValueError):
            tree = ast.parse("".join(linecache.getlines(path)) if is_users(path) else "")
            for node in ast.walk(tree):
                covers = isinstance(node, ast.Try) and node.lineno <= line <= _last_line(node.body)
                if covers and any(map(_goes_on, getattr(node, "handlers", ()))):
                    return True
        # Stop at the request's `answer`: the frames above it are the worker's own.
        frame = None if frame.f_code.co_name == "answer" and not is_users(path) else frame.f_back
    return False


def _last_line(body: list[ast.stmt]) -> int:
    return body[-1].end_lineno or 0


def _goes_on(handler: ast.ExceptHandler) -> bool:
    caught = ast.unparse(handler.type) if handler.type else "Exception"
    gives_up = any(
        isinstance(node, ast.Raise) or (isinstance(node, ast.Call) and verb_of(node) == "exit")
        for node in executed(handler)
    )
    return not gives_up and any(n in caught for n in ("ImportError", "NotFoundError", "Exception"))
