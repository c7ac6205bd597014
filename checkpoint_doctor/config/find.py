"""Finds the configuration by walking up from the working folder.

Never from the checkpoint's folder: a download could bring a file that silences rules, or names a
model whose code would then run.
"""

import os
import re
from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any

from checkpoint_doctor.config.options import as_tuple
from checkpoint_doctor.config.settings import Config
from checkpoint_doctor.core.errors import DoctorError
from checkpoint_doctor.core.findings import LEVELS
from checkpoint_doctor.core.jsontext import TextError, decode_text, line_of
from checkpoint_doctor.core.text import list_text, suggestion
from checkpoint_doctor.rules.registry import rule_names

_NAMES = ("ckpt-doctor.toml", "pyproject.toml")
_SECTION = "ckpt-doctor"
_MISSPELT_SECTION = re.compile(r"(ckpt|checkpoint)[-_]?doctor")
_SET_IF_TRUE = ("model_args", "resume", "trust_remote_code", "isolated", "update_reference")
# For these, an empty value or a zero is a choice or a mistake, and not the default.
_SET_IF_GIVEN = (
    *("model", "model_timeout", "python", "config", "key"),
    *("reference", "metric", "at_least", "at_most"),
)


def config_for(keywords: Mapping[str, Any]) -> Config:
    """Take a command's `locals()`, and use those of its keywords that say how to judge."""
    get = keywords.get
    config = _load(get("config"), get("isolated", False))
    flags = {name: get(name) for name in _SET_IF_TRUE if get(name)}
    for name in _SET_IF_GIVEN:
        if (value := get(name)) is not None:
            flags[name] = os.fspath(value) if isinstance(value, os.PathLike) else value
    for name in ("input", "only", "select", "ignore"):
        words = as_tuple(get(name, ()))
        if value := rule_names(words) if name in ("select", "ignore") else words:
            flags[name] = value
    level = get("fail_on") or config.fail_on
    if level not in LEVELS:
        raise DoctorError(
            f"--fail-on takes {list_text(LEVELS)}, not {level}.{suggestion(level, LEVELS)}"
        )
    is_trusted = get("trust_config", False) or "config" in flags
    return replace(config, flags=flags, fail_on=level, is_trusted=is_trusted)


def _load(path: str | os.PathLike[str] | None, isolated: bool) -> Config:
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
        for name in tools:
            if name != _SECTION and _MISSPELT_SECTION.fullmatch(name):
                raise SettingError(name, f"the table is called [tool.{_SECTION}].")
        for name in document:
            if name != "tool" and _SECTION in tools and not is_shared:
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
