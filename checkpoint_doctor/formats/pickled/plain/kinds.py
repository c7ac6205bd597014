"""The kinds of object that have a plain form, and what each becomes."""

import datetime
import re
import struct
from collections.abc import Callable
from functools import lru_cache
from typing import NamedTuple

from checkpoint_doctor.core.torch_load import DEFAULT_GLOBALS
from checkpoint_doctor.formats.pickled.plain import mappings, numpy_values
from checkpoint_doctor.formats.pickled.plain.parts import (
    added,
    arguments_of,
    attribute,
    byte_source,
    class_path,
    require,
    text,
    whole_number,
)
from checkpoint_doctor.pickles.nodes import CallNode, Mutation, Node, Set

# What a reader raises for an object that is not made as its kind is.
UNREADABLE = (ValueError, TypeError, LookupError, OverflowError, struct.error)


class ObjectKind(NamedTuple):
    name: str
    becomes: str
    # Matches the whole path of the class or function that the pickle calls.
    pattern: str
    # Returns the plain form one level deep: what it holds may still be objects.
    read: Callable[[CallNode], Node]


class PlainForm(NamedTuple):
    kind: ObjectKind
    value: Node


def _path(node: CallNode) -> str:
    from pathlib import PurePosixPath, PureWindowsPath

    flavour = PureWindowsPath if "Windows" in node.path else PurePosixPath
    return str(flavour(*map(text, arguments_of(node))))


def _deque(node: CallNode) -> list[Node]:
    # Python 2 passes the items to the class.
    first = (*arguments_of(node, Mutation.APPEND), ())[0]
    require(type(first) in (list, tuple))
    return [*first, *added(node, Mutation.APPEND)]


def _frozen_set(node: CallNode) -> Set:
    (members,) = arguments_of(node)
    require(type(members) is list)
    return Set(list(members))


def _range(node: CallNode) -> list[int]:
    numbers = range(*map(whole_number, arguments_of(node)))
    require(len(numbers) <= numpy_values.LONGEST_LIST)
    return list(numbers)


def _duration(node: Node) -> datetime.timedelta:
    require(type(node) is CallNode and node.path == "datetime.timedelta")
    return datetime.timedelta(*map(whole_number, arguments_of(node)))


def _moment(node: CallNode) -> str:
    packed, *zones = arguments_of(node)
    for zone in zones:
        require(type(zone) is CallNode and zone.path == "datetime.timezone")
    offsets = [datetime.timezone(_duration(arguments_of(zone)[0])) for zone in zones]
    make = getattr(datetime, node.function.name)
    return str(make(byte_source(packed).read(0, 16), *offsets).isoformat())


def _exact_number(node: CallNode) -> str:
    parts = (str(whole_number(p)) if type(p) is int else text(p) for p in arguments_of(node))
    return "/".join(parts)


def _identifier(node: CallNode) -> str:
    from uuid import UUID

    return str(UUID(int=whole_number(attribute(node, "int"))))


def _dtype_name(node: CallNode) -> str:
    element = numpy_values.element_of(node)
    require(element.name != "record" and not element.big_endian)
    return element.name


_NUMPY = r"numpy\._?core\."
ARRAY = ObjectKind(
    "NumPy array",
    "a tensor, or lists where torch lacks the dtype",
    _NUMPY + r"(multiarray\._reconstruct|numeric\._frombuffer)",
    numpy_values.array_value,
)
KINDS = (
    ObjectKind(
        "NumPy scalar", "a Python number", _NUMPY + r"multiarray\.scalar", numpy_values.scalar_value
    ),
    ARRAY,
    ObjectKind("NumPy dtype", "its name", r"numpy\.dtype", _dtype_name),
    ObjectKind(
        "Namespace",
        "a dict",
        r"(argparse|jsonargparse(\.\w+)?)\.Namespace|types\.SimpleNamespace",
        mappings.namespace,
    ),
    ObjectKind("path", "text", r"pathlib(\._local)?\.(Pure)?(Posix|Windows)Path", _path),
    ObjectKind("defaultdict", "a dict", r"collections\.defaultdict", mappings.default_dict),
    ObjectKind("deque", "a list", r"collections\.deque", _deque),
    ObjectKind("frozenset", "a set", r"builtins\.frozenset", _frozen_set),
    ObjectKind("range", "a list", r"builtins\.range", _range),
    ObjectKind(
        "empty byte string", "bytes", r"builtins\.bytes", lambda node: byte_source(node).read_all()
    ),
    ObjectKind(
        "OmegaConf container",
        "a dict or a list, with `${...}` left unresolved",
        r"omegaconf\.\w+\.(Dict|List)Config",
        lambda node: attribute(node, "_content"),
    ),
    ObjectKind(
        "OmegaConf value",
        "the value",
        r"omegaconf\.\w+\.\w+Node",
        lambda node: attribute(node, "_content" if node.path.endswith(".UnionNode") else "_val"),
    ),
    ObjectKind(
        "ConfigDict",
        "a dict",
        r"ml_collections\.[\w.]+\.ConfigDict",
        lambda node: attribute(node, "_fields"),
    ),
    ObjectKind("date", "ISO 8601 text", r"datetime\.(date|time|datetime)", _moment),
    ObjectKind(
        "timedelta", "seconds", r"datetime\.timedelta", lambda n: _duration(n).total_seconds()
    ),
    ObjectKind("exact number", "text", r"decimal\.Decimal|fractions\.Fraction", _exact_number),
    ObjectKind("UUID", "text", r"uuid\.UUID", _identifier),
    ObjectKind("attribute dict", "a dict", r".+", mappings.dict_subclass),
)
_CONFIGS = ("Namespace", "OmegaConf container")


@lru_cache(maxsize=1024)
def kind_of(path: str) -> ObjectKind | None:
    if path in DEFAULT_GLOBALS:
        return None
    return next((kind for kind in KINDS if re.fullmatch(kind.pattern, path)), None)


def is_config_class(path: str) -> bool:
    """Lightning saves the class of its hyperparameters beside them, and accepts a name instead."""
    kind = kind_of(path)
    return kind is not None and (kind.name in _CONFIGS or mappings.has_usual_name(path))


def plain_form(node: CallNode) -> PlainForm | None:
    """Return None for an object that is plain already, or that has no plain form."""
    kind = kind_of(class_path(node))
    try:
        return None if kind is None else PlainForm(kind, kind.read(node))
    except UNREADABLE:
        return None
