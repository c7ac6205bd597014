"""Reads a model's arguments from a file of JSON, YAML or TOML."""

import os
import re
from typing import Any

from checkpoint_doctor.core.errors import DoctorError
from checkpoint_doctor.core.jsontext import TextError, decode_text, parse_json

CONFIG_SUFFIXES = (".json", ".yaml", ".yml", ".toml")
_LARGEST_BYTES = 16 << 20
# YAML 1.1 takes 1e-4 for text; OmegaConf and YAML 1.2 take it for a number, as people do.
_EXPONENT = re.compile(r"[-+]?[0-9][0-9_]*(\.[0-9_]*)?[eE][-+]?[0-9]+$")


def read_arguments(path: str) -> dict[str, Any]:
    try:
        with open(os.path.expanduser(path), "rb") as file:
            data = file.read(_LARGEST_BYTES + 1)
        if len(data) > _LARGEST_BYTES:
            raise TextError("it is too large to be a file of arguments")
        return _parse(decode_text(data), os.path.splitext(path)[1].lower())
    except OSError as error:
        raise DoctorError(f"--model-args @{path}: {error.strerror}. Check the path.") from error
    except TextError as error:
        raise DoctorError(
            f"--model-args @{path}: {error}. It takes keyword arguments in JSON, YAML or TOML."
        ) from error


def _parse(text: str, suffix: str) -> dict[str, Any]:
    parse = {".json": _json, ".toml": _toml, ".yaml": _yaml, ".yml": _yaml}.get(suffix)
    if parse is None:
        raise TextError("its name must end in .json, .yaml, .yml or .toml, so rename it")
    if not text.strip():
        raise TextError("the file is empty")
    value = parse(text)
    if not isinstance(value, dict) or not all(isinstance(name, str) for name in value):
        raise TextError("its top level does not map names to values")
    return value


def _json(text: str) -> Any:
    value, repeated = parse_json(text)
    if repeated:
        raise TextError(f"`{repeated[0]}` is given twice")
    return value


def _toml(text: str) -> Any:
    import tomllib

    try:
        return tomllib.loads(text)
    except (ValueError, RecursionError) as error:
        raise TextError(str(error)) from error


def _yaml(text: str) -> Any:
    import yaml

    class Loader(yaml.SafeLoader):  # type: ignore[misc]
        def construct_object(self, node: Any, deep: bool = False) -> Any:
            # Only a deep construction refuses an alias that lies within its own anchor.
            return super().construct_object(node, deep=True)

        def construct_mapping(self, node: Any, deep: bool = False) -> Any:
            seen = set()
            for key in (key for key, _ in node.value if isinstance(key, yaml.ScalarNode)):
                if key.value in seen:
                    raise TextError(f"line {key.start_mark.line + 1}: `{key.value}` is given twice")
                seen.add(key.value)
            return super().construct_mapping(node, deep)

    def as_data(loader: Any, _tag: str, node: Any) -> Any:
        """yaml.dump tags tuples and Namespaces. Their content is read, and nothing is called."""
        if isinstance(node, yaml.MappingNode):
            return loader.construct_mapping(node, deep=True)
        is_list = isinstance(node, yaml.SequenceNode)
        return loader.construct_sequence(node, deep=True) if is_list else node.value

    untyped: Any = Loader
    untyped.add_multi_constructor("tag:yaml.org,2002:python/", as_data)
    untyped.add_constructor("tag:yaml.org,2002:timestamp", lambda _, node: node.value)
    untyped.add_implicit_resolver("tag:yaml.org,2002:float", _EXPONENT, list("-+0123456789"))
    try:
        return yaml.load(text, Loader)
    except yaml.MarkedYAMLError as error:
        line = error.problem_mark.line + 1 if error.problem_mark else 1
        raise TextError(f"line {line}: {error.problem}") from error
    except (yaml.YAMLError, RecursionError, ValueError) as error:
        raise TextError(str(error).partition("\n")[0]) from error
