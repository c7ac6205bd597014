"""Edits the JSON files that go with a folder's weights."""

import json
from collections import Counter
from collections.abc import Iterable, Iterator
from dataclasses import replace

from checkpoint_doctor.core.dtypes import Kind
from checkpoint_doctor.core.errors import DoctorError
from checkpoint_doctor.core.index import Checkpoint, Tensor
from checkpoint_doctor.core.jsontext import TextError, decode_text, parse_json
from checkpoint_doctor.core.source import MemoryBytes
from checkpoint_doctor.core.steps import Repair, Step, configure, safe, unset
from checkpoint_doctor.repair.casting import may_be_codes

# transformers 5 and 4 name the field differently.
_DTYPE_FIELDS = ("dtype", "torch_dtype")
_QUANTIZER_FIELD = "quantization_config"


def apply_configure(checkpoint: Checkpoint, step: Step) -> Checkpoint:
    bundle = checkpoint.bundle
    part = bundle.part(step.argument("file")) if bundle else None
    assert bundle is not None and part is not None
    fields = json.loads(step.argument("fields"))
    try:
        # A file that only changes its encoding may be a list, as modules.json is.
        settings = (
            part.settings() if fields else parse_json(decode_text(part.source().read_all()))[0]
        )
    except TextError as error:
        raise DoctorError(f"{checkpoint.path}: {part.name} cannot be edited: {error}.") from error

    def locate(path: str) -> tuple[dict[str, object], str]:
        *outer, name = path.split(".")
        section = settings
        for inner in outer:
            if not isinstance(section.get(inner), dict):
                raise DoctorError(f"{checkpoint.path}: {part.name} has no object `{inner}`.")
            section = section[inner]
        return section, name

    for path, value in fields.items():
        section, name = locate(path)
        section[name] = value
    for section, name in map(locate, step.argument("remove") or ()):
        del section[name]
    text = json.dumps(settings, indent=2, ensure_ascii=False)
    data = MemoryBytes(f"{text}\n".encode(errors="backslashreplace"))
    edited = replace(part, source=lambda: data)
    return replace(checkpoint, bundle=bundle.with_parts([edited]))


def stating_the_dtype(checkpoint: Checkpoint, cast: set[str]) -> Iterator[Repair]:
    """from_pretrained casts the weights to the config's dtype, which would undo a cast of ours."""
    from checkpoint_doctor.bundles.pretrained.models import models_in, sections

    for model in models_in(checkpoint):
        sizes = Counter[str]()
        for view in (tensor.view for tensor in model.tensors.values()):
            # No model can be built in float8.
            if view.dtype.kind is Kind.FLOAT:
                sizes[view.dtype.name if view.dtype.size_bytes > 1 else ""] += view.numel
        dtype = max(sizes, key=sizes.__getitem__, default="")
        fields = {
            prefix + field: dtype
            for prefix, section in sections(model.settings)
            for field in _DTYPE_FIELDS
            if section.get(field) not in (None, dtype)
        }
        if dtype in cast and fields:
            file = model.config.name
            yield safe(f"set the dtype to {dtype} in {file}", [configure(file, fields)])


def without_the_quantizer(before: Checkpoint, after: Checkpoint) -> Iterator[Repair]:
    """from_pretrained would build quantized layers for the weights that were dequantized."""
    from checkpoint_doctor.bundles.pretrained.models import models_in, sections

    quantized = {m.config.name for m in models_in(before) if _has_codes(m.tensors.values())}
    for model in models_in(after):
        file = model.config.name
        fields = [
            prefix + _QUANTIZER_FIELD
            for prefix, section in sections(model.settings)
            if _QUANTIZER_FIELD in section
        ]
        if fields and file in quantized and not _has_codes(model.tensors.values()):
            yield safe(f"removed {_QUANTIZER_FIELD} from {file}", [unset(file, fields)])


def _has_codes(tensors: Iterable[Tensor]) -> bool:
    return any(map(may_be_codes, tensors))
