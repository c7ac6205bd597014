"""Reads a recipe file, and refuses whatever is wrong with it before any checkpoint is opened."""

import json
import re
import tomllib
from collections.abc import Collection, Iterator
from dataclasses import dataclass
from typing import Any

from checkpoint_doctor.core import layout, limits
from checkpoint_doctor.core.device_tags import is_known_tag
from checkpoint_doctor.core.dtypes import Kind, dtype_named
from checkpoint_doctor.core.errors import DoctorError
from checkpoint_doctor.core.jsontext import TextError, decode_text, parse_json
from checkpoint_doctor.core.steps import (
    Action,
    Step,
    cast,
    compute,
    configure,
    derive,
    drop,
    lay_out,
    rename,
)
from checkpoint_doctor.core.text import list_text, parse_size, shorten, size_text, suggestion
from checkpoint_doctor.formats.registry import FORMATS
from checkpoint_doctor.repair.extract import extract_step
from checkpoint_doctor.repair.recipes.formulas import parse_formula
from checkpoint_doctor.repair.recipes.key_patterns import pattern_of
from checkpoint_doctor.repair.recipes.lines import Lines
from checkpoint_doctor.repair.recipes.recipe import (
    CONTIGUOUS,
    GRADES,
    TABLES,
    VERSION,
    Block,
    Entry,
    LineError,
    Recipe,
)
from checkpoint_doctor.rules.registry import RULES

_TOP = {"version": int, "plain": bool, "max-shard-size": str, "leave": list, "change": list}
_CHANGE: dict[str, type] = {
    **dict.fromkeys(("does", "grade", "beside", "extract-from", "convert", "retag"), str),
    **dict.fromkeys(("same-round", "partial", "keep-classes"), bool),
    **{name: list if name == "drop" else dict for name in TABLES},
    "metadata": dict,
    "configure": dict,
}
# With these, a config makes transformers or diffusers import code.
_NAMES_CODE = re.compile(r"auto_map|custom_pipelines|_implementation|_class_name")
_KINDS = {str: "text in quotes", bool: "true or false", list: "a list", dict: "a table"}


def read_recipe(path: str) -> Recipe:
    if "://" in path:
        raise DoctorError("--recipe takes a file on this machine, not a URL. Download it first.")
    try:
        with open(path, "rb") as file:
            data = file.read(limits.RECIPE_BYTES + 1)
    except OSError as error:
        raise DoctorError(f"{path} cannot be read: {error.strerror}. Check the path.") from error
    return parse_recipe(data, path)


def parse_recipe(data: bytes, path: str) -> Recipe:
    if len(data) > limits.RECIPE_BYTES:
        raise DoctorError(
            f"{path} is past the limit of {size_text(limits.RECIPE_BYTES)} for a recipe. "
            "--recipe takes the TOML file that --save-recipe writes."
        )
    try:
        text = decode_text(data)
        lines = Lines(text)
        return _recipe(_document(text), lines, path)
    except TextError as error:
        raise DoctorError(f"{path} is not a recipe: {error}.") from error
    except LineError as error:
        raise Recipe(path=path).refusal(error) from None


def _document(text: str) -> dict[str, Any]:
    try:
        return tomllib.loads(text)
    except tomllib.TOMLDecodeError as error:
        cause, _, place = str(error).rpartition(" (at ")
        found = re.match(r"line ([0-9]+)", place)
        line = int(found[1]) if found else text.rstrip().count("\n") + 1
        if cause.startswith(("Cannot overwrite", "Cannot declare", "Duplicate")):
            raise LineError(line, "this name is given twice in one table. Remove one.") from None
        raise LineError(line, f"this is not valid TOML: {shorten(cause, 200)}.") from None
    except (RecursionError, ValueError):
        raise LineError(1, "the file nests too deeply, or holds an absurd number.") from None


@dataclass(frozen=True, slots=True)
class _Table:
    """The top of the file, or one `[[change]]`."""

    values: dict[str, Any]
    lines: Lines
    block: int

    def error(self, name: str, problem: str) -> LineError:
        return LineError(self.lines.of(self.block, name), problem)

    def check(self, kinds: dict[str, type]) -> None:
        for name, value in self.values.items():
            if name not in kinds:
                advice = suggestion(name[:40], kinds) or f" There are {list_text(kinds, 30)}."
                if name in _CHANGE:
                    advice = " It belongs to a change: start one with [[change]]."
                raise self.error(name, f"`{shorten(name, 60)}` is not known here.{advice}")
            if type(value) is not kinds[name]:
                wanted = "two brackets: [[change]]" if name == "change" else _KINDS[kinds[name]]
                raise self.error(name, f"{name} takes {wanted}.")

    def choice(self, name: str, known: Collection[str]) -> str | None:
        value: str | None = self.values.get(name)
        if value is not None and value not in known:
            raise self.error(
                name, f"{name} is one of {', '.join(known)}; not `{shorten(value, 40)}`."
            )
        return value

    def plain_key(self, name: str) -> str | None:
        try:
            return pattern_of(self.values[name]).filled({}) if name in self.values else None
        except (KeyError, ValueError):
            raise self.error(name, f"{name} takes a key without blanks.") from None


def _recipe(document: dict[str, Any], lines: Lines, path: str) -> Recipe:
    top, version = _Table(document, lines, 0), document.get("version")
    if type(version) is not int or version < 1:
        raise top.error("version", f"a recipe starts with `version = {VERSION}`.")
    if version > VERSION:
        raise top.error("version", f"this is newer than version {VERSION}. Upgrade ckpt-doctor.")
    top.check(_TOP)
    size = document.get("max-shard-size")
    if size is not None and parse_size(size) is None:
        raise top.error("max-shard-size", 'max-shard-size takes a size such as "5GB".')
    for rule in map(str, document.get("leave", ())):
        if rule not in RULES:
            advice = suggestion(rule[:40], RULES)
            raise top.error("leave", f"`{shorten(rule, 40)}` is not a rule.{advice}")
    changes = document.get("change", [])
    if not all(isinstance(change, dict) for change in changes):
        raise top.error("change", "change takes two brackets: [[change]].")
    recipe = Recipe(
        blocks=tuple(_block(_Table(change, lines, n)) for n, change in enumerate(changes, start=1)),
        plain=document.get("plain", False),
        shard_bytes=size and parse_size(size),
        leave=tuple(document.get("leave", ())),
        path=path,
    )
    if excess := recipe.rounds()[limits.RECIPE_ROUNDS :]:
        line = excess[0][0].line
        raise LineError(line, f"this is past the limit of {limits.RECIPE_ROUNDS} rounds.")
    return recipe


def _block(table: _Table) -> Block:
    table.check(_CHANGE)
    values = table.values
    block = Block(
        does=values.get("does", ""),
        cost=GRADES[table.choice("grade", GRADES) or "safe"],
        same_round=values.get("same-round", False),
        entries=tuple(e for name in values if name in TABLES for e in _entries(table, name)),
        beside=table.plain_key("beside"),
        partial=values.get("partial", False),
        convert=table.choice("convert", [name for name in FORMATS if FORMATS[name].write]),
        keyless_steps=tuple(_keyless_steps(table)),
        line=table.lines.of_block(table.block),
    )
    if not (block.entries or block.convert or block.keyless_steps):
        raise LineError(block.line, "this change does nothing. Give it an entry, or remove it.")
    return block


def _keyless_steps(table: _Table) -> Iterator[Step]:
    if (device := table.values.get("retag")) is not None:
        if not is_known_tag(device) or device == "meta":
            raise table.error("retag", "retag takes a device such as cpu, cuda:0 or mps.")
        yield Step(Action.RETAG, arguments=(("device", device),))
    metadata = table.values.get("metadata", {})
    for name, text in metadata.items():
        if text is not False and not isinstance(text, str):
            raise table.error(name, "metadata takes a name and text in quotes, or false to remove.")
    if metadata:
        given = tuple((name, None if text is False else text) for name, text in metadata.items())
        yield Step(Action.SET_METADATA, arguments=given)
    for file, text in table.values.get("configure", {}).items():
        try:
            fields = parse_json(text)[0] if isinstance(text, str) else None
        except TextError:
            fields = None
        if not isinstance(fields, dict):
            raise table.error(file, """configure takes JSON, as in "config.json" = '{"a": 1}'.""")
        if found := _NAMES_CODE.search(json.dumps(fields)):
            raise table.error(
                file, f"a recipe may not set `{found[0]}`, which chooses code to run."
            )
        yield configure(file, fields)


def _entries(table: _Table, name: str) -> Iterator[Entry]:
    start = table.lines.of(table.block, name)
    for key in table.values[name]:
        if not isinstance(key, str):
            raise LineError(start, "drop takes a list of keys in quotes.")
        line = table.lines.of(table.block, key, start, is_set=name != "drop")
        try:
            entry = Entry.of(_step(table, name, key), line, replaces=name == "replace")
            _check_blanks(entry)
        except ValueError as error:
            raise LineError(line, str(error) if str(error).endswith("?") else f"{error}.") from None
        yield entry


def _step(table: _Table, name: str, key: str) -> Step:
    if name == "drop":
        return drop(key)
    value = table.values[name][key]
    if isinstance(value, dict):
        raise ValueError("a key with dots needs quotes around it")
    if name == "lay-out":
        stride = layout.as_dims(value) if isinstance(value, list) else None
        if value != CONTIGUOUS and not stride:
            raise ValueError(f'lay-out takes "{CONTIGUOUS}", or strides such as [1, 4]')
        return lay_out(key, stride)
    if not isinstance(value, str):
        raise ValueError(f"{name} takes text in quotes")
    if name == "cast":
        if (dtype := dtype_named(value)) is None or dtype.kind is not Kind.FLOAT:
            raise ValueError(
                f"cast takes a floating type such as float16, not {shorten(value, 40)}"
            )
        return cast(key, dtype.name)
    if name == "rename":
        return rename(key, value)
    if name == "extract":
        plain = not table.values.get("keep-classes")
        return extract_step({value: key}, table.plain_key("extract-from"), plain=plain)
    return (compute if name == "compute" else derive)({key: parse_formula(value)})


def _check_blanks(entry: Entry) -> None:
    if max(map(len, entry.all_keys)) > limits.KEY_CHARACTERS:
        raise ValueError(f"a key is past the limit of {limits.KEY_CHARACTERS:,} characters")
    letters = {letter for key in entry.all_keys for letter in pattern_of(key).letters}
    if letters and not any(pattern_of(key).letters == letters for key in entry.sources):
        blanks = list_text(f"{{{letter}}}" for letter in sorted(letters))
        raise ValueError(f"one key that this entry reads must have {blanks}, to fill it from")
