"""Checks a configuration's table, and names the line of any mistake."""

import os
from collections.abc import Callable, Iterable
from typing import Any

from checkpoint_doctor.config.options import Settings
from checkpoint_doctor.config.settings import Config
from checkpoint_doctor.core.dtypes import DTYPES, dtype_named
from checkpoint_doctor.core.findings import LEVELS
from checkpoint_doctor.core.text import list_text, parse_size, suggestion
from checkpoint_doctor.formats.naming import formats_by_name
from checkpoint_doctor.model.inputs import split_name
from checkpoint_doctor.rules.registry import RULES

VERSION = 1


class SettingError(Exception):
    """`word` is what to look for in the file, to find the line."""

    def __init__(self, word: str, problem: str) -> None:
        super().__init__(problem)
        self.word = word


def _text(key: str, value: Any) -> str:
    if not isinstance(value, str):
        raise SettingError(key, f"`{key}` must be a string.")
    return value


def _texts(key: str, value: Any) -> tuple[str, ...]:
    items = [value] if isinstance(value, str) else value
    if not isinstance(items, list) or not all(isinstance(item, str) for item in items):
        raise SettingError(key, f"`{key}` must be a list of strings.")
    return tuple(items)


def _switch(key: str, value: Any) -> bool:
    if not isinstance(value, bool):
        raise SettingError(key, f"`{key}` must be true or false.")
    return value


def _table(key: str, value: Any) -> dict[str, Any]:
    if not isinstance(value, dict):
        raise SettingError(key, f"`{key}` must be a table.")
    return value


def _table_or_file(key: str, value: Any) -> dict[str, Any] | str:
    return value if isinstance(value, str) and value.startswith("@") else _table(key, value)


def _known(word: str, noun: str, known: Iterable[str]) -> str:
    if word not in known:
        hint = suggestion(word, known) or f" Known are {list_text(sorted(known), 16)}."
        raise SettingError(word, f"there is no {noun} `{word}`.{hint}")
    return word


def _rules(key: str, value: Any) -> frozenset[str]:
    return frozenset(_known(name, "rule", RULES) for name in _texts(key, value))


def _rules_by_pattern(key: str, value: Any) -> tuple[tuple[str, frozenset[str]], ...]:
    for pattern, rules in _table(key, value).items():
        if isinstance(rules, dict):
            raise SettingError(pattern, "a pattern with a dot in it must be in quotes.")
    return tuple((pattern, _rules(pattern, rules)) for pattern, rules in value.items())


def _formats(key: str, value: Any) -> frozenset[str]:
    members = formats_by_name()
    names = (_known(name, "format", members) for name in _texts(key, value))
    return frozenset(member for name in names for member in members[name])


def _dtypes(key: str, value: Any) -> frozenset[str]:
    from checkpoint_doctor.formats.gguf import BLOCKS

    known = [*DTYPES, *(name for name, _, _ in BLOCKS.values())]
    return frozenset(
        _known(str(dtype_named(name) or name), "dtype", known) for name in _texts(key, value)
    )


def _size(key: str, value: Any) -> int:
    size = parse_size(str(value))
    if size is None:
        raise SettingError(
            key, f'`{key}` must be a number of bytes, or a size such as "2GB" or "512MiB".'
        )
    return size


def _seconds(key: str, value: Any) -> float:
    if type(value) not in (int, float) or not value > 0:
        raise SettingError(key, f"`{key}` must be a number of seconds, more than 0.")
    return float(value)


def _number(key: str, value: Any) -> float:
    if type(value) not in (int, float):
        raise SettingError(key, f"`{key}` must be a number.")
    return float(value)


_SETTINGS: dict[str, Callable[[str, Any], object]] = {
    "select": _rules,
    "ignore": _rules,
    "per-key-ignores": _rules_by_pattern,
    "model": _text,
    "model-args": _table_or_file,
    "model-timeout": _seconds,
    "python": _text,
    "input": _texts,
    "reference": _text,
    "metric": _text,
    "at-least": _number,
    "at-most": _number,
    "key": _text,
    "only": _texts,
    "resume": _switch,
    "allowed-formats": _formats,
    "allowed-dtypes": _dtypes,
    "allowed-globals": _texts,
    "max-size": _size,
}
_TOP_ONLY = ("version", "fail-on", "exclude", "per-path-ignores", "overrides")


def _settings(table: dict[str, Any], root: str, others: tuple[str, ...]) -> Settings:
    for key in table:
        _known(key, "setting", [*_SETTINGS, *others])
    said: dict[str, Any] = {
        key.replace("-", "_"): _SETTINGS[key](key, value)
        for key, value in table.items()
        if key in _SETTINGS
    }
    for name in said.keys() & {"model", "metric"}:
        said[name] = _beside(root, said[name])
    if "reference" in said and not os.path.isabs(said["reference"]):
        said["reference"] = os.path.relpath(os.path.join(root, said["reference"]))
    if "python" in said:
        said["python"] = _interpreter_beside(root, said["python"])
    if isinstance(said.get("model_args"), str):
        said["model_args"] = f"@{os.path.join(root, said['model_args'][1:])}"
    if "input" in said:
        named = map(split_name, said["input"])
        said["input"] = tuple((f"{name}=" if name else "") + _beside(root, s) for name, s in named)
    return said


def _beside(root: str, model: str) -> str:
    """A model's file is relative to the configuration, wherever the command runs."""
    path = os.path.join(root, model)
    names_a_file = os.path.exists(path) or os.path.isfile(path.rpartition(":")[0])
    return os.path.relpath(path) if names_a_file and not os.path.isabs(model) else model


def _interpreter_beside(root: str, python: str) -> str:
    """A bare name that is not in the configuration's folder is a command, such as python3.9."""
    path = os.path.join(root, os.path.expanduser(python))
    return path if os.path.dirname(python) or os.path.exists(path) else python


def parse_config(table: dict[str, Any], path: str) -> Config:
    root = os.path.dirname(path)
    version = table.get("version", VERSION)
    if type(version) is not int or version != VERSION:
        raise SettingError("version", f"this ckpt-doctor reads version {VERSION} only. Upgrade it.")
    defaults = _settings(table, root, _TOP_ONLY)
    ignores = _rules_by_pattern("per-path-ignores", table.get("per-path-ignores", {}))
    overrides: list[tuple[tuple[str, ...], Settings]] = [
        ((p,), {"ignore": rules}) for p, rules in ignores
    ]
    entries = table.get("overrides", [])
    if not isinstance(entries, list) or not all(
        isinstance(e, dict) and "path" in e for e in entries
    ):
        raise SettingError("overrides", "write each as a [[overrides]] table with a `path`.")
    overrides += [
        (_texts("path", entry["path"]), _settings(entry, root, ("path",))) for entry in entries
    ]
    fail_on = table.get("fail-on", "warning")
    return Config(
        path=path,
        root=root,
        fail_on=_known(_text("fail-on", fail_on), "level", LEVELS),
        exclude=_texts("exclude", table.get("exclude", [])),
        defaults=defaults,
        overrides=tuple(overrides),
    )
