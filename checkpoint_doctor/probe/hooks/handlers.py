"""Tells whether the program would catch an error itself, in which case it must not be mended."""

from __future__ import annotations

import ast
import builtins
import functools
import re
import sys
import traceback
from types import FrameType

from ..places import PROBE, is_users
from .operands import tree_of
from .watch import Watch

_SWALLOWS = re.compile(r"suppress|raises", re.IGNORECASE)


def would_be_caught(watch: Watch, error: BaseException) -> bool:
    frames = []
    for frame, line in traceback.walk_stack(sys._getframe()):
        if not frame.f_code.co_filename.startswith(PROBE):
            frames.append((frame, line, watch.first_line if frame is watch.outermost else 0))
        if frame is watch.outermost:
            break
    # What has started the program, such as a test runner, catches everything.
    while frames and not is_users(frames[-1][0].f_code.co_filename):
        frames.pop()
    return any(_catches(frame, line, start, error) for frame, line, start in frames)


@functools.lru_cache(maxsize=64)
def _guards_in(tree: ast.Module) -> list[ast.Try | ast.With]:
    return [node for node in ast.walk(tree) if isinstance(node, (ast.Try, ast.With))]


def _catches(frame: FrameType, line: int, start: int, error: BaseException) -> bool:
    path = frame.f_code.co_filename
    # A `try` around the function's definition is not around this call.
    first = max(start, 0 if frame.f_code.co_name == "<module>" else frame.f_code.co_firstlineno)
    for node in _guards_in(tree_of(frame)):
        if node.lineno < first or not node.body[0].lineno <= line <= (
            node.body[-1].end_lineno or 0
        ):
            continue
        if isinstance(node, ast.With):
            if any(_SWALLOWS.search(ast.unparse(item.context_expr)) for item in node.items):
                return True
            continue
        handler = next((h for h in node.handlers if _matches(frame, h.type, error)), None)
        # A framework's handler passes the error on in some branch; the user's must end that way.
        if handler is not None:
            ending = handler.body[-1:] if is_users(path) else ast.walk(handler)
            if not any(map(_gives_up, ending)):
                return True
    return False


def _matches(frame: FrameType, named: ast.expr | None, error: BaseException) -> bool:
    if isinstance(named, ast.Tuple):
        return any(_matches(frame, item, error) for item in named.elts)
    first, *attributes = ast.unparse(named).split(".") if named else ["BaseException"]
    kind = {**vars(builtins), **frame.f_globals, **frame.f_locals}.get(first)
    for name in attributes:
        kind = getattr(kind, name, None)
    # What cannot be looked up may well match.
    return not isinstance(kind, (type, tuple)) or isinstance(error, kind)


def _gives_up(node: ast.AST) -> bool:
    call = node.value if isinstance(node, ast.Expr) else None
    exits = isinstance(call, ast.Call) and ast.unparse(call.func).endswith("exit")
    return exits or isinstance(node, ast.Raise)
