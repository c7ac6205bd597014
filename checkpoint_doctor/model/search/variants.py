"""Whole sets of arguments that the model's project defines: in its calls, configs and options."""

import json
import os
import re
from collections.abc import Iterable, Iterator
from contextlib import suppress
from itertools import islice
from pathlib import Path
from typing import Any, NamedTuple

from checkpoint_doctor.core.errors import DoctorError
from checkpoint_doctor.model.argument_files import CONFIG_SUFFIXES, read_arguments
from checkpoint_doctor.model.search.knobs import fetches_weights
from checkpoint_doctor.model.stored import harmless
from checkpoint_doctor.probe.places import folders_up_to_repository, is_repository
from checkpoint_doctor.project.calls import calls_to
from checkpoint_doctor.project.evaluation import SETTINGS, Evaluator, is_for_settings
from checkpoint_doctor.project.nearby import files_near, shown, text_of, words_in
from checkpoint_doctor.project.syntax import read_source

# Most files hold no settings, and parsing them all would take longer than the search.
_DEFINES_SETTINGS = re.compile(r"add_argument|^class \w*(Config|Arg|Opt|Param|Setting)", re.M)
_LARGEST_CONFIG_BYTES = 1 << 16
_MOST_CONFIGS, _MOST_CALLS, _DEEPEST = 120, 16, 4


class Variant(NamedTuple):
    # Where the project has it, such as `train.py:41 with configs/small.yaml`.
    source: str
    arguments: dict[str, Any]


def project_variants(signature: dict[str, Any], checkpoint: str) -> list[Variant]:
    """Return the likeliest first: those that are named like the file, and then the fullest."""
    if not (file := signature.get("file")):
        return []
    home, words = os.path.dirname(file), words_in(os.path.join(*Path(checkpoint).parts[-3:]))
    tops = (f for f in folders_up_to_repository(home) if f == os.getcwd() or is_repository(f))
    paths = list(files_near([home, next(tops, home)], (".py", *CONFIG_SUFFIXES)))
    paths.sort(key=lambda path: -len(words & words_in(os.path.relpath(path, home))))
    code = [path for path in paths if path.endswith(".py")]
    evaluator = Evaluator(code, home)
    configs = list(islice(_configs(paths, evaluator), _MOST_CONFIGS))
    traced: list[Variant] = []
    namesakes: list[Variant] = []
    ours = f"{os.path.basename(file)}:{signature['name']}"
    for source, call in islice(calls_to(signature["name"], code), _MOST_CALLS):
        line = f"{shown(source.path)}:{call.lineno}"
        found = traced if evaluator.callee(source, call) == ours else namesakes
        for label, config in ((None, None), *configs):
            where = line if label in (None, shown(source.path)) else f"{line} with {label}"
            made = evaluator.arguments(source, call, signature["names"], config)
            found += (Variant(where, arguments) for arguments in made)
    sections = [variant for config in configs for variant in sections_for(signature, config)]
    distinct: dict[str, Variant] = {}
    # A call that could not be traced to this model may be that of another with the same name.
    for variant in (*traced, *sections, *namesakes):
        if arguments := _without_downloads(harmless(variant.arguments, with_references=True)):
            key = json.dumps(arguments, sort_keys=True)
            distinct.setdefault(key, variant._replace(arguments=arguments))
    return sorted(
        distinct.values(),
        key=lambda variant: (
            len(_required(signature) - variant.arguments.keys()),
            -len(words & words_in(variant.source)),
        ),
    )


def sections_for(signature: dict[str, Any], config: Variant) -> list[Variant]:
    """Return the ways to give the constructor a config, or a section of it; the likeliest first."""
    names = {row["path"][0] for row in signature["rows"]} | set(signature["names"])
    required, used = _required(signature), words_used(signature)
    kinds = {row["path"][0]: row["kind"] for row in signature["rows"] if len(row["path"]) == 1}
    holders = [
        name
        for name in signature["names"]
        if kinds.get(name) == "record"
        or (kinds.get(name) in ("unknown", "mapping") and SETTINGS.search(name))
        or (required == {name} and kinds.get(name) in ("unknown", "mapping"))
    ]
    ranked = []
    for path, section in _sections(config.arguments, ()):
        source = f"`{'.'.join(path)}` of {config.source}" if path else config.source
        taken = {name: value for name, value in section.items() if name in names}
        ways = [(len(taken), taken)] if taken else []
        for holder in (name for name in holders[:1] if name not in section):
            ways.append((len(used & section.keys()) + len(taken), taken | {holder: section}))
        ranked += [
            (len(required - way.keys()), -count, Variant(source, way))
            for count, way in ways
            if count or not path
        ]
    return [variant for *_, variant in sorted(ranked, key=lambda entry: entry[:2])]


def _without_downloads(value: Any) -> Any:
    if not isinstance(value, dict):
        return value
    return {n: False if fetches_weights(n, v) else _without_downloads(v) for n, v in value.items()}


def _required(signature: dict[str, Any]) -> set[str]:
    rows = signature["rows"]
    return {row["path"][0] for row in rows if len(row["path"]) == 1 and "default" not in row}


def words_used(signature: dict[str, Any]) -> set[str]:
    """Return the parameters, and what the model's file may look up as an attribute or by key."""
    return {*signature.get("looked_up", ()), *(row["path"][-1] for row in signature["rows"])}


def _sections(value: Any, at: tuple[str, ...]) -> Iterator[tuple[tuple[str, ...], dict[str, Any]]]:
    if isinstance(value, dict) and len(at) <= _DEEPEST:
        yield at, value
        for name, inner in value.items():
            yield from _sections(inner, (*at, str(name)))


def _configs(paths: Iterable[str], evaluator: Evaluator) -> Iterator[Variant]:
    for path in paths:
        with suppress(OSError, DoctorError, RecursionError):
            if os.path.getsize(path) > _LARGEST_CONFIG_BYTES:
                continue
            if not path.endswith(".py"):
                yield Variant(shown(path), harmless(read_arguments(path)))
                continue
            may_hold = is_for_settings(path) or _DEFINES_SETTINGS.search(text_of(path))
            source = read_source(path) if may_hold else None
            if source and (settings := evaluator.settings_in(source)):
                yield Variant(shown(path), settings)
