"""The arguments that a trainer stored in a checkpoint, or beside it.

They come from a file that is not trusted, so only numbers, flags and single words are passed on.
"""

import os
import re
import sys
from collections.abc import Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass, field
from importlib.util import find_spec
from math import isfinite
from typing import Any

from checkpoint_doctor.core.errors import DoctorError
from checkpoint_doctor.core.index import Checkpoint
from checkpoint_doctor.core.jsontext import TextError, parse_json
from checkpoint_doctor.model.argument_files import read_arguments
from checkpoint_doctor.pickles.nodes import (
    CallNode,
    Dict,
    Node,
    Pickle,
    fields_of,
    flat_items,
    text_of,
)
from checkpoint_doctor.project.evaluation import CALL, USE

_BESIDE = re.compile(r"(hparams|config|args|params|opts?|hyperparameters)\.(json|ya?ml|toml)")
# Not a path, an address, a dotted name or an expression, which a constructor might act on.
_WORD = re.compile(r"[\w+-]{0,80}(\.[0-9]{1,9})?|[0-9][0-9.e-]{0,20}")
# With these, Hydra, jsonargparse, Lightning and transformers import or call what a config names.
_NAMES_CODE = re.compile(r"_.*|class_path|target|trust_remote_code|auto_map")
_ABSENT: Any = object()
_DEEPEST = 6
_MOST_NODES = 20_000
_LONGEST_LIST = 256
_LARGEST_FILE_BYTES = 1 << 20


@dataclass(frozen=True, slots=True)
class StoredArguments:
    # By a field's own name: each path that ends in it, with its value. The file's come first.
    fields: dict[str, list[tuple[tuple[str, ...], Any]]] = field(default_factory=dict)
    # What Lightning's load_from_checkpoint passes, and the argument that takes it all, if one does.
    hyper_parameters: dict[str, Any] | None = None
    hyper_parameters_name: str | None = None

    def values_for(self, path: tuple[str, ...]) -> list[Any]:
        """Return the values stored under an argument's name, those with most of its path first."""

        def shared(other: tuple[str, ...]) -> int:
            return sum(other[-length:] == path[-length:] for length in range(1, len(path) + 1))

        found = self.fields.get(path[-1], [])
        return [value for _, value in sorted(found, key=lambda item: -shared(item[0]))]


def stored_arguments(checkpoint: Checkpoint, *, beside: bool = True) -> StoredArguments:
    document = checkpoint.document
    pickled = _Reader().plain(document.root) if isinstance(document, Pickle) else {}
    pickled = pickled if isinstance(pickled, dict) else {}
    fields: dict[str, list[tuple[tuple[str, ...], Any]]] = {}
    others = (*_from_metadata(checkpoint.metadata), *(_beside(checkpoint.path) if beside else ()))
    for source in (pickled, *(_Reader().plain(other) for other in others)):
        for path, value in _leaves(source, ()):
            fields.setdefault(path[-1], []).append((path, value))
    hyper = pickled.get("hyper_parameters", pickled.get("hparams"))
    name = pickled.get("hparams_name")
    return StoredArguments(fields, hyper if isinstance(hyper, dict) else None, name)


def harmless(values: dict[str, Any], *, with_references: bool = False) -> dict[str, Any]:
    """Keep the numbers, flags and single words; and the references to definitions, if asked."""
    kept: dict[str, Any] = _Reader(with_references).plain(values)
    return kept


def _leaves(value: Any, at: tuple[str, ...]) -> Iterator[tuple[tuple[str, ...], Any]]:
    if isinstance(value, dict):
        for name, item in value.items():
            # An optimizer's `eps` and `momentum` are not a model's.
            if name != "param_groups":
                yield from _leaves(item, (*at, name))
    elif at:
        yield at, value


def _from_metadata(metadata: Mapping[str, str]) -> Iterator[dict[str, Any]]:
    for name, text in metadata.items():
        try:
            yield {name: parse_json(text)[0]}
        except TextError:
            yield {name: text}


def _beside(path: str) -> Iterator[dict[str, Any]]:
    """Lightning keeps hparams.yaml one folder above its checkpoints, and Hydra has `.hydra`."""
    if not os.path.exists(path):
        return
    here = os.path.abspath(path if os.path.isdir(path) else os.path.dirname(path))
    above = os.path.dirname(here)
    folders = [here, above] if os.path.basename(here) == "checkpoints" else [here]
    for folder in (*folders, *(os.path.join(folder, ".hydra") for folder in folders)):
        for name in filter(_BESIDE.fullmatch, _names_in(folder)):
            # These files are optional, so one that cannot be read is skipped.
            with suppress(OSError, DoctorError):
                if os.path.getsize(file := os.path.join(folder, name)) <= _LARGEST_FILE_BYTES:
                    yield read_arguments(file)


def _names_in(folder: str) -> list[str]:
    try:
        return sorted(os.listdir(folder))
    except OSError:
        return []


def _is_library(word: str) -> bool:
    """A constructor might import it. Nothing is imported to find out."""
    with suppress(ImportError, ValueError):
        return word.isidentifier() and word not in sys.modules and find_spec(word) is not None
    return False


class _Reader:
    """Reads a pickle's graph, or parsed text. Either may be cyclic, so the work is bounded."""

    def __init__(self, with_references: bool = False) -> None:
        self._nodes_left, self._references = _MOST_NODES, (USE, CALL) if with_references else ()

    def plain(self, node: Node, depth: int = 0) -> Any:
        self._nodes_left -= 1
        if depth > _DEEPEST or self._nodes_left < 0:
            return _ABSENT
        if (text := text_of(node)) is not None:
            return text if _WORD.fullmatch(text) and not _is_library(text) else _ABSENT
        if type(node) in (int, float):
            return node if abs(node) < 1 << 63 and isfinite(node) else _ABSENT
        if node is None or type(node) is bool:
            return node
        if type(node) in (list, tuple):
            items = [self.plain(item, depth + 1) for item in node[: _LONGEST_LIST + 1]]
            return _ABSENT if _ABSENT in items or len(items) > _LONGEST_LIST else items
        return self._record(node, depth)

    def _record(self, node: Node, depth: int) -> Any:
        if type(node) is CallNode and node.path.startswith("torch._"):
            return _ABSENT
        is_object = type(node) is CallNode and type(node.state) is Dict
        if type(node) is not dict and flat_items(node) is None and not is_object:
            return _ABSENT
        fields = node if type(node) is dict else fields_of(node)
        if "_metadata" in fields:
            # OmegaConf wraps each container and each value.
            return self.plain(fields.get("_content", fields.get("_val")), depth)
        named = {
            name: self.plain(item, depth + 1)
            for name, item in fields.items()
            if isinstance(name, str) and name.isidentifier() and not _NAMES_CODE.fullmatch(name)
        }
        named |= {name: fields[name] for name in self._references if name in fields}
        if CALL in named:
            named |= {n: self.plain(item, depth + 1) for n, item in fields.items() if n.isdigit()}
        return {name: item for name, item in named.items() if item is not _ABSENT}
