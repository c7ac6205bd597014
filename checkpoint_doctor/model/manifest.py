"""Manifests: a model or a checkpoint described in a small JSON file."""

import json
import re
from dataclasses import replace
from functools import partial
from typing import Any

from checkpoint_doctor.core import layout, limits
from checkpoint_doctor.core.dtypes import DTYPES
from checkpoint_doctor.core.errors import DoctorError
from checkpoint_doctor.core.jsontext import TextError, decode_text, line_of, parse_json
from checkpoint_doctor.core.model import ModelIndex, ModelTensor
from checkpoint_doctor.core.text import suggestion
from checkpoint_doctor.files.local import LocalPlace
from checkpoint_doctor.model.replies import dtype_from

VERSION = 1
_VERSION_KEY = "manifest_version"
# What each optional field of a tensor holds. A field is left out where it has its default.
_FIELDS: dict[str, type] = {
    "tied_to": str,
    "parameter": bool,
    "trainable": bool,
    "owner": str,
    "counts_batches": bool,
    "location": str,
    "code": str,
    "sha256": str,
    "within": str,
    "offset": int,
}
_TOP_KEYS = (
    _VERSION_KEY,
    "describes",
    "loader",
    "quantized",
    "non_persistent",
    "other_keys",
    "tensors",
)
_LOADERS = ("load_state_dict", "from_pretrained")


def manifest_text(index: ModelIndex, describes: str) -> str:
    """One tensor a line, and nothing that changes unless the tensors do."""
    head = {
        _VERSION_KEY: VERSION,
        "describes": describes,
        "loader": index.loader.name,
        **({"quantized": True} if index.quantized else {}),
        "non_persistent": sorted(index.non_persistent),
        "other_keys": list(index.other_keys),
    }
    lines = [f"  {json.dumps(key)}: {json.dumps(value)},\n" for key, value in head.items()]
    rows = ",\n".join(f"    {json.dumps(_row(tensor))}" for tensor in index.tensors.values())
    return f'{{\n{"".join(lines)}  "tensors": [\n{rows}\n  ]\n}}\n'


def _row(tensor: ModelTensor) -> dict[str, Any]:
    row = {
        "key": tensor.name,
        "dtype": tensor.dtype.name,
        "shape": tensor.shape,
        "stride": tensor.stride,
    }
    odd = tensor.shape and tensor.stride and not layout.is_contiguous(tensor.shape, tensor.stride)
    # Source lines move with every edit, so they are kept only where a finding will want them.
    names = [name for name in _FIELDS if odd or name not in ("location", "code")]
    return row | {name: getattr(tensor, name) for name in names if getattr(tensor, name)}


def read_manifest(path: str) -> ModelIndex:
    with LocalPlace(path) as place:
        source = place.open()
        opening = source.read(0, 4096).translate(None, b"\0\xff\xfe\xef\xbb\xbf").lstrip()
        if source.size_bytes > limits.HEADER_BYTES or not opening.startswith(b"{"):
            raise DoctorError(
                f"--model {path} is not a manifest (line 1 does not open a JSON object). To "
                "compare with another checkpoint, use `ckpt-doctor diff`, or make a manifest of "
                "it."
            )
        data = source.read_all()
    try:
        return _parse(decode_text(data), path)
    except TextError as error:
        raise DoctorError(
            f"{path}, {error}. Correct it, or make it again with `ckpt-doctor manifest`."
        ) from error


def _wrong(text: str, name: str, problem: str, occurrence: int = 0) -> TextError:
    return TextError(f"line {line_of(text, name, occurrence)}: {problem}")


def _document(text: str) -> Any:
    wrong = partial(_wrong, text)
    document, repeated = parse_json(text)
    if repeated:
        raise TextError(
            f"line {_line_of_repeat(text, repeated[0])}: `{repeated[0]}` is given twice"
        )
    version = document.get(_VERSION_KEY)
    if type(version) is not int or version < 1:
        raise wrong(
            _VERSION_KEY, f"`{_VERSION_KEY}` is missing or not a number, so this is not a manifest"
        )
    if version > VERSION:
        raise wrong(
            _VERSION_KEY, f"version {version} needs a newer ckpt-doctor; this one reads {VERSION}"
        )
    for key in document.keys() - _TOP_KEYS:
        raise wrong(key, f"`{key}` is unknown.{suggestion(key, _TOP_KEYS)}".rstrip("."))
    for key, kind in (("tensors", dict), ("non_persistent", str), ("other_keys", str)):
        items = document.get(key, None if key == "tensors" else [])
        if not isinstance(items, list) or not all(isinstance(item, kind) for item in items):
            raise wrong(
                key, f"`{key}` must be a list of {'objects' if kind is dict else 'strings'}"
            )
    for key, choices in (("loader", _LOADERS), ("describes", ("model", "checkpoint"))):
        if document.get(key, choices[0]) not in choices:
            raise wrong(key, f"`{key}` must be {' or '.join(choices)}")
    return document


def _parse(text: str, label: str) -> ModelIndex:
    document, wrong = _document(text), partial(_wrong, text)
    tensors: dict[str, ModelTensor] = {}
    for position, row in enumerate(document["tensors"]):
        try:
            tensor = _tensor(row)
            if tensors.setdefault(tensor.name, tensor) is not tensor:
                raise ValueError("it is listed twice")
        except ValueError as error:
            raise wrong("key", f"tensor {row.get('key', position)}: {error}", position) from error
    for position, tensor in enumerate(tensors.values()):
        for other in {tensor.tie, tensor.memory} - tensors.keys():
            raise wrong(
                "key",
                f"tensor {tensor.name} is tied to {other}, which is not listed",
                position,
            )
    if document.get("describes") == "checkpoint":
        tensors = {
            name: replace(_as_a_model_would_hold(tensor), role_is_known=False)
            for name, tensor in tensors.items()
        }
    return ModelIndex(
        label,
        tensors,
        frozenset(document.get("non_persistent", ())),
        tuple(document.get("other_keys", ())),
        pretrained=document.get("loader") == _LOADERS[1],
        quantized=document.get("quantized") is True,
    )


def _as_a_model_would_hold(tensor: ModelTensor) -> ModelTensor:
    """A checkpoint's odd strides are no evidence against the model that it came from."""
    if (
        tensor.shape is None
        or tensor.stride is None
        or layout.is_channels_last(tensor.shape, tensor.stride)
    ):
        return tensor
    return replace(tensor, stride=layout.contiguous_stride(tensor.shape))


def _line_of_repeat(text: str, name: str) -> int:
    twice = f'"{re.escape(name)}"\\s*:'
    found = re.search(f"{twice}[^{{}}]*?{twice}", text)
    return text.count("\n", 0, found.end()) + 1 if found else line_of(text, name, 1)


def _tensor(row: dict[str, Any]) -> ModelTensor:
    kinds = {"key": str, "dtype": str, "shape": list, "stride": list, **_FIELDS}
    for name, value in row.items():
        if name not in kinds:
            raise ValueError(f"`{name}` is unknown.{suggestion(name, kinds)}".rstrip("."))
        if value is not None and type(value) is not kinds[name]:
            raise ValueError(f"`{name}` must be of type {kinds[name].__name__}")
    if row.get("key") is None or row.get("dtype") is None or "shape" not in row:
        raise ValueError("it needs `key`, `dtype` and `shape`")
    shape, stride = (layout.as_dims(row.get(name)) for name in ("shape", "stride"))
    if (shape is None) != (row["shape"] is None) or (stride is None) != (row.get("stride") is None):
        raise ValueError("sizes must be whole numbers, none negative")
    if stride is not None and len(stride) != len(shape or ()):
        raise ValueError("`shape` and `stride` differ in length")
    name = row["dtype"]
    if name not in DTYPES and (close := suggestion(name, DTYPES)):
        raise ValueError(f"there is no dtype {name}.{close}")
    optional = {field: row[field] for field in _FIELDS if row.get(field) is not None}
    return ModelTensor(row["key"], dtype_from(name), shape, stride, **optional)
