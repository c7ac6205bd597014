"""Reads what `--model` and `--model-args` name."""

import os
import re
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass, replace
from enum import Enum, auto
from typing import Any

from checkpoint_doctor.core.errors import DoctorError
from checkpoint_doctor.core.jsontext import TextError, parse_json
from checkpoint_doctor.files.credentials import label_for
from checkpoint_doctor.files.place import is_url

_DOTTED = r"[^\W\d]\w*(\.[^\W\d]\w*)*"
_HUB_ID = re.compile(r"\w[\w.-]*(/\w[\w.-]*)?")
_SOURCE_SUFFIXES = (".py", ".ipynb")
# In the configs of transformers, timm and diffusers.
_NAMES_A_MODEL = re.compile(rb'"(model_type|architectures?|_class_name)"')
_FORMS = "file.py, file.py:attr, pkg.mod:attr, a Hugging Face folder or id, or a manifest"
DEFAULT_TIMEOUT_SECONDS = 600
# The longest timeout that every system's timer accepts.
_LONGEST_TIMEOUT_SECONDS = 2_000_000


class SpecKind(Enum):
    FILE = auto()
    MODULE = auto()
    PRETRAINED = auto()
    MANIFEST = auto()


@dataclass(frozen=True, slots=True)
class ModelSpec:
    label: str
    kind: SpecKind
    target: str
    attribute: str
    arguments: dict[str, Any]
    trust_remote_code: bool
    timeout_seconds: float = DEFAULT_TIMEOUT_SECONDS
    # What `--python` says.
    python: str | None = None
    # Whether some arguments are guesses, or text from a checkpoint, so must stay offline.
    offline: bool = False
    # The file of `--model-args @FILE`, which may hold more than the model takes.
    arguments_file: str | None = None

    def as_request(self) -> dict[str, Any]:
        """Return what the probe needs of this, as plain data."""
        names = ("target", "attribute", "arguments", "trust_remote_code")
        return {"kind": self.kind.name.lower()} | {name: getattr(self, name) for name in names}


def parse_spec(
    text: str,
    arguments: Mapping[str, Any] | str | None = None,
    trust_remote_code: bool = False,
    timeout_seconds: float | None = None,
    python: str | None = None,
) -> ModelSpec:
    if timeout_seconds is not None and not timeout_seconds > 0:
        raise DoctorError(f"--model-timeout takes seconds, more than 0; not {timeout_seconds}.")
    seconds = min(timeout_seconds or DEFAULT_TIMEOUT_SECONDS, _LONGEST_TIMEOUT_SECONDS)
    kind, target, attribute = _classify(text)
    parsed = _parse_arguments(arguments) if isinstance(arguments, str) else dict(arguments or {})
    if parsed and kind is SpecKind.MANIFEST:
        raise DoctorError(f"--model {text} is a manifest, which takes no --model-args.")
    spec = ModelSpec(text, kind, target, attribute, parsed, trust_remote_code, seconds, python)
    return replace(spec, arguments_file=_arguments_file(arguments))


def files_named(model: str | os.PathLike[str] | None, arguments: object) -> list[str]:
    """Return the paths that `--model` and `--model-args` read."""
    paths = []
    # A mistake is reported where the spec is parsed, under the name of its own option.
    with suppress(DoctorError):
        paths = [] if model is None else [_classify(os.fspath(model))[1]]
    file = _arguments_file(arguments)
    return paths if file is None else [*paths, file]


def _arguments_file(arguments: object) -> str | None:
    return arguments[1:] if isinstance(arguments, str) and arguments.startswith("@") else None


def model_folder(checkpoint: str) -> str | None:
    """Return the local folder whose config.json describes a checkpoint, if there is one."""
    folder = checkpoint if os.path.isdir(checkpoint) else os.path.dirname(checkpoint) or "."
    try:
        with open(os.path.join(folder, "config.json"), "rb") as file:
            return folder if _NAMES_A_MODEL.search(file.read()) else None
    except OSError:
        return None


def _classify(text: str) -> tuple[SpecKind, str, str]:
    if is_url(text):
        raise DoctorError(f"--model {label_for(text)}: a URL is not read. Download it first.")
    if os.path.isdir(text):
        return SpecKind.PRETRAINED, text, ""
    if os.path.isfile(text):
        if text.lower().endswith(_SOURCE_SUFFIXES):
            return SpecKind.FILE, text, ""
        if os.path.basename(text) == "config.json":
            return SpecKind.PRETRAINED, os.path.dirname(text) or ".", ""
        return SpecKind.MANIFEST, text, ""
    target, _, attribute = text.rpartition(":")
    if target and re.fullmatch(_DOTTED, attribute):
        if os.path.isfile(target):
            return SpecKind.FILE, target, attribute
        if re.fullmatch(_DOTTED, target) and not target.endswith(_SOURCE_SUFFIXES):
            return SpecKind.MODULE, target, attribute
        raise DoctorError(f"--model {text}: there is no file {target}. Check the path.")
    if _HUB_ID.fullmatch(text) and not text.endswith((".json", *_SOURCE_SUFFIXES)):
        return SpecKind.PRETRAINED, text, ""
    raise DoctorError(f"--model {text}: no such file or folder. Give {_FORMS}.")


def _parse_arguments(text: str) -> dict[str, Any]:
    if text.startswith("@"):
        from checkpoint_doctor.model.argument_files import read_arguments

        return read_arguments(text[1:])
    example = (
        """Give keyword arguments as a JSON object, such as '{"num_classes": 10}', or @FILE."""
    )
    try:
        value, repeated = parse_json(text)
    except TextError as error:
        raise DoctorError(f"--model-args is not JSON ({error}). {example}") from error
    if repeated:
        raise DoctorError(f"--model-args gives {repeated[0]} twice. Keep one.")
    if not isinstance(value, dict):
        raise DoctorError(f"--model-args is not a JSON object. {example}")
    return value
