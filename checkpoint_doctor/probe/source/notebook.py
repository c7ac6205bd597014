"""Reads a Jupyter notebook as one Python module."""

from __future__ import annotations

import ast
import json
import re
from contextlib import suppress

from ..failures import Refusal

# Magics, shell commands and requests for help, which only IPython understands.
_IPYTHON = re.compile(r"(\s*)(?:[%!?][%!]?[A-Za-z./].*|[\w.]+\?+\s*|\w+\s*=\s*[%!].*)")
_PYTHON_CELL_MAGICS = ("%%time", "%%capture")


def notebook_code(path: str) -> str:
    """Each cell starts on the line that it has in the file, so that locations are true."""
    try:
        with open(path, "rb") as file:
            data = file.read()
        cells = [cell for cell in json.loads(data)["cells"] if cell["cell_type"] == "code"]
        sources = [re.split(r"\r?\n", "".join(cell["source"]).rstrip("\r\n")) for cell in cells]
    except (ValueError, KeyError, TypeError) as error:
        raise Refusal(f"it is not a Jupyter notebook of version 4 ({error}).") from error
    stored = [line.strip().rstrip(",") for line in data.decode(errors="replace").split("\n")]
    code: list[str] = []
    for lines in sources:
        cell = _as_python(lines)
        first = f"{lines[0]}\n" if len(lines) > 1 else lines[0]
        with suppress(ValueError):
            start = stored.index(json.dumps(first, ensure_ascii=False), len(code))
            code += [""] * (start - len(code))
        code += cell
    return "\n".join(code) + "\n"


def _as_python(lines: list[str]) -> list[str]:
    if not lines[0].startswith("%%") or lines[0].startswith(_PYTHON_CELL_MAGICS):
        plain = [f"{m[1]}pass" if (m := _IPYTHON.fullmatch(line)) else line for line in lines]
        for version in (lines, plain):
            with suppress(SyntaxError, ValueError):
                ast.parse("\n".join(version))
                return version
    # A cell that is not Python defined nothing when the notebook ran.
    return [""] * len(lines)
