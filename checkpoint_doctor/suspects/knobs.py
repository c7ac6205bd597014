"""The values that a person can set: options, lines of a config, and literals in the source."""

import ast
import json
import os
import re
import shlex
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

from checkpoint_doctor.patching.edits import is_editable, replace
from checkpoint_doctor.project.nearby import text_of
from checkpoint_doctor.project.syntax import Source
from checkpoint_doctor.suspects.interface import Evidence
from checkpoint_doctor.trials.changes import Alteration, Patch, SetArgument, SetText
from checkpoint_doctor.watching.observed import ParsedOption

SETTING = re.compile(
    r"""(?<![\w.-])["']?([A-Za-z_][\w.-]*)["']?[^\S\n]*[:=][^\S\n]*"""
    r"""("[^"\n]*"|'[^'\n]*'|\[[^][{}\n]*\]|\([^(){}\n]*\)|[^\s,#{}\[\]]+)"""
)
# These say how a run is made, and not what its model computes.
_OF_THE_RUN = re.compile(
    r"(^|[_.-])(epochs?|batch|batchsize|bs|lr|learning|decay|momentum|warmup|seed|workers?|threads|"
    r"gpus?|device|cuda|cpu|rank|port|save|log|print|verbose|debug|dir|path|root|resume|reset|"
    r"test|eval|train|istrain|phase|split|data|dataset|dataroot|name|steps?|iters?|half|fp16|amp|"
    r"output(?![_.-](nc|dim|size|channels))|dropout)($|[_.-])",
    re.I,
)


@dataclass(frozen=True, slots=True)
class Knob:
    name: str
    value: Any
    # Returns None where the value cannot be set.
    set: Callable[[Any], Alteration | None]
    choices: tuple[Any, ...] = ()
    is_switch: bool = False

    @property
    def leaf(self) -> str:
        return self.name.rpartition(".")[2].replace("-", "_")

    @property
    def is_of_the_run(self) -> bool:
        return _OF_THE_RUN.search(self.leaf) is not None


def value_of(text: str) -> Any:
    """Read a value as Python, JSON or a person writes it."""
    words = {"true": True, "false": False, "null": None, "none": None}
    try:
        return words[text.lower()] if text.lower() in words else ast.literal_eval(text)
    except (ValueError, SyntaxError, MemoryError, RecursionError, TypeError):
        return text


def is_same(first: Any, second: Any) -> bool:
    """A record holds `[2]` or `2.0` where the option that it came from holds `"2"`."""

    def plain(value: Any) -> Any:
        value = value_of(value) if isinstance(value, str) else value
        if isinstance(value, list | tuple):
            return plain(value[0]) if len(value) == 1 else list(map(plain, value))
        return None if value == "" else value

    return bool(plain(first) == plain(second))


def options(evidence: Evidence) -> list[Knob]:
    parsers = [parser for parser in evidence.outcome.observed.parsers if parser["argv"]]
    # torchrun has options too. The program that it starts parses its own last.
    found = {
        option["name"]: Knob(
            option["name"],
            option["value"],
            partial(
                _set_option, evidence.command, parser["argv"], parser["takes_the_rest"], option
            ),
            tuple(option["choices"]),
            option["style"] == "switch",
        )
        for parser in parsers
        if parser["argv"][0] == parsers[-1]["argv"][0]
        for option in parser["options"]
    }
    return list(found.values())


def _words(value: Any) -> tuple[str, ...]:
    return tuple(map(str, value)) if isinstance(value, list | tuple) else (str(value),)


def _set_option(
    command: list[str], argv: list[str], takes_the_rest: bool, option: ParsedOption, value: Any
) -> Alteration | None:
    old, flags = _given(argv[1:], option), option["flags"]
    new: tuple[str, ...]
    if option["style"] == "switch":
        negative = [flag for flag in flags[1:] if flag.startswith("--no")]
        if option["default"] is option["given"] is True:
            # A common slip: `store_true` with a default of True cannot be turned off.
            return None
        new = () if old else (max(negative if negative and not value else flags[:1], key=len),)
    elif value is None:
        return None
    elif option["style"] == "override":
        text = value if isinstance(value, str) else json.dumps(value, separators=(",", ":"))
        new = (f"{option['name']}={text}",)
    elif option["style"] == "positional":
        new = _words(value)
    else:
        new = (old[0].partition("=")[0] if old else max(flags, key=len), *_words(value))
    script = os.path.basename(argv[0])
    named = next((word for word in command if os.path.basename(word) == script), None)
    if named is None and "-m" not in command and not os.path.basename(command[0]).startswith("py"):
        return _in_a_script(command, script, old, new)
    if takes_the_rest and named and not old:
        return SetArgument((named,), (named, *new))
    return SetArgument(old, new)


def _given(words: list[str], option: ParsedOption) -> tuple[str, ...]:
    """Return the words that set an option now."""
    values = _words(option["value"])
    for at, word in reversed(list(enumerate(words))):
        if option["style"] == "positional":
            if tuple(words[at : at + len(values)]) == values:
                return values
        elif word in option["flags"]:
            return tuple(words[at : at + 1 + (0 if option["style"] == "switch" else len(values))])
        elif word.partition("=")[0].lstrip("+") in (option["flags"] or [option["name"]]):
            return (word,)
    return ()


def _in_a_script(
    command: list[str], program: str, old: tuple[str, ...], new: tuple[str, ...]
) -> Alteration | None:
    """The command is a shell script, which starts the program on one of its lines."""
    text = " ".join(old)
    if old and f" {text} " in f" {' '.join(command)} ":
        return SetArgument(old, new)
    for path in (word for word in command if os.path.isfile(word) and is_editable(word)):
        is_running = False
        for number, line in enumerate(text_of(path).splitlines(), 1):
            is_running |= program in line.partition("#")[0]
            if is_running and old and text in line:
                return SetText(path, number, line.index(text), text, shlex.join(new))
            if is_running and not line.rstrip().endswith("\\"):
                end = re.search(r"\s*(\d?>|[|;&]|\s#|$)", line)
                return (
                    SetText(path, number, end.start(), "", f" {shlex.join(new)}") if end else None
                )
    return None


def config_files(evidence: Evidence) -> list[str]:
    """A config that lies beside the weights describes them, and is not the person's choice."""
    folders = {
        path if os.path.isdir(path) else os.path.dirname(path) for path in evidence.checkpoints
    }
    homes = {
        folder
        for folder in folders
        if (folder and any(Path(folder).glob("*.safetensors"))) or folder in evidence.checkpoints
    }
    opened = (path for path in evidence.outcome.observed.opened if not path.endswith(".py"))
    editable = (path for path in opened if is_editable(path) and os.path.isfile(path))
    return [path for path in editable if os.path.dirname(path) not in homes]


def config_lines(evidence: Evidence) -> Iterator[Knob]:
    for path in config_files(evidence):
        for number, line in enumerate(text_of(path).splitlines(), 1):
            for found in SETTING.finditer(line.partition(" #")[0]):
                change = partial(_set_text, path, number, found.start(2), found[2])
                yield Knob(found[1], value_of(found[2]), change)


def _set_text(path: str, line: int, column: int, old: str, value: Any) -> Alteration:
    is_bare = isinstance(value, str) and old[0] not in "\"'"
    return SetText(path, line, column, old, value if is_bare else json.dumps(value))


def literals(source: Source) -> Iterator[tuple[ast.expr, Knob]]:
    """Yield the constants that are passed, assigned or a default, and the sums of constants."""
    for node in ast.walk(source.tree):
        if not isinstance(node, ast.Constant) or not isinstance(node.value, int | float | str):
            continue
        holder = next(
            n
            for n in source.around(node)
            if not isinstance(n, ast.BinOp | ast.List | ast.Tuple | ast.IfExp)
        )
        if isinstance(
            holder, ast.Call | ast.keyword | ast.Assign | ast.AnnAssign | ast.arguments | ast.Dict
        ):
            yield node, Knob(_name(holder, node), node.value, partial(_set_literal, source, node))


def _name(holder: ast.AST, node: ast.Constant) -> str:
    if isinstance(holder, ast.arguments) and node in holder.defaults:
        return holder.args[holder.defaults.index(node) - len(holder.defaults)].arg
    if isinstance(holder, ast.Dict) and node in holder.values:
        return str(getattr(holder.keys[holder.values.index(node)], "value", ""))
    targets = getattr(holder, "targets", None) or [getattr(holder, "target", None)]
    return ast.unparse(targets[0]) if targets[0] else getattr(holder, "arg", None) or ""


def _set_literal(source: Source, node: ast.Constant, value: Any) -> Alteration:
    code = json.dumps(value, ensure_ascii=False) if isinstance(value, str) else repr(value)
    return Patch((replace(source, node, code),), f"{code} in place of {ast.unparse(node)}")


def pointing_at(evidence: Evidence, old: str, new: str) -> Iterator[Alteration]:
    """Yield each way to make the program use the path `new` where it uses `old`."""

    def changed(text: object) -> str | None:
        if not isinstance(text, str) or not text:
            return None
        if os.path.abspath(text) == os.path.abspath(old):
            return os.path.abspath(new) if os.path.isabs(text) else new
        # The program joins it to a folder.
        is_ending = os.path.abspath(old).endswith(os.sep + text.lstrip("./"))
        if is_ending and os.path.dirname(old) == os.path.dirname(new):
            return text.removesuffix(os.path.basename(old)) + os.path.basename(new)
        # The program adds an ending to it, or joins a name to it.
        if new.endswith(os.sep + old) and old.startswith(start := os.path.normpath(text)):
            return new.removesuffix(old) + start + (os.sep if text.endswith(os.sep) else "")
        return None

    for word in evidence.command[1:]:
        flag, equals, value = word.rpartition("=")
        if text := changed(value):
            yield SetArgument((word,), (flag + equals + text,))
            return
    in_source = (knob for source in evidence.running_sources for _, knob in literals(source))
    for knobs in (options(evidence), config_lines(evidence), in_source):
        found = [knob.set(text) for knob in knobs if (text := changed(knob.value))]
        yield from filter(None, found)
        if any(found):
            return
