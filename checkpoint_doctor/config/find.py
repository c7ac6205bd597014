"""Finds the configuration by walking up from the working folder.

Never from the checkpoint's folder: a download could bring a file that silences rules, or names a
model whose code would then run.
"""

import os
import re
from pathlib import Path

from checkpoint_doctor.config.settings import Config
from checkpoint_doctor.core.errors import DoctorError
from checkpoint_doctor.core.jsontext import TextError, decode_text, line_of

_NAMES = ("ckpt-doctor.toml", "pyproject.toml")
_SECTION = "ckpt-doctor"
_MISSPELT_SECTION = re.compile(r"(ckpt|checkpoint)[-_]?doctor")


def load_config(path: str | os.PathLike[str] | None, isolated: bool) -> Config:
    if "://" in os.fspath(path or ""):
        raise DoctorError("--config takes a file on this machine, not a URL. Download it first.")
    if path is not None:
        config = _read(Path(path))
        if config is None:
            raise DoctorError(
                f"{path} has no [tool.{_SECTION}] table. Add one, or leave out --config."
            )
        return config
    for folder in () if isolated else (Path.cwd(), *Path.cwd().parents):
        for name in _NAMES:
            if os.path.isfile(folder / name) and (config := _read(folder / name)) is not None:
                return config
    return Config()


def _read(path: Path) -> Config | None:
    shown = os.path.relpath(path) if path.is_absolute() and path.drive == Path.cwd().drive else path
    is_shared = path.name == "pyproject.toml"
    try:
        data = path.read_bytes()
    except OSError as error:
        raise DoctorError(f"{shown} cannot be read: {error.strerror}. Check the path.") from error
    # A pyproject.toml that does not mention us is not parsed, so its errors do not stop us.
    if is_shared and "doctor" not in decode_text(data, "replace"):
        return None
    import tomllib

    from checkpoint_doctor.config.parse import SettingError, parse_config

    try:
        text = decode_text(data)
        document = tomllib.loads(text)
    except (TextError, tomllib.TOMLDecodeError, RecursionError) as error:
        ending = f"at line {len(data.splitlines())}"
        raise DoctorError(
            f"{shown} is not valid TOML: {str(error).replace('at end of document', ending)}."
        ) from error
    tools = document.get("tool")
    tools = tools if isinstance(tools, dict) else {}
    try:
        for name in filter(_MISSPELT_SECTION.fullmatch, tools.keys() - {_SECTION}):
            raise SettingError(name, f"the table is called [tool.{_SECTION}].")
        for name in document.keys() - {"tool"} if _SECTION in tools and not is_shared else ():
            raise SettingError(name, f"`{name}` is outside [tool.{_SECTION}]. Move it in.")
        table = tools.get(_SECTION, None if is_shared else document)
        if table is not None and not isinstance(table, dict):
            raise SettingError(_SECTION, f"[tool.{_SECTION}] must be a table.")
        return None if table is None else parse_config(table, os.path.abspath(path))
    except SettingError as error:
        raise DoctorError(f"{shown}, line {_line(text, error.word, is_shared)}: {error}") from error


def _line(text: str, word: str, is_shared: bool) -> int:
    text = re.sub(r"(?m)^[ \t]*#.*", "", text)
    start = max(text.find(f"tool.{_SECTION}"), 0) if is_shared else 0
    if setting := re.compile(rf"(?m)^[ \t]*{re.escape(word)}[ \t]*=").search(text, start):
        return text.count("\n", 0, setting.end()) + 1
    return text.count("\n", 0, start) + line_of(text[start:], word)
