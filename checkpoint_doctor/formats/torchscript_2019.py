"""Early TorchScript archives, which describe their tensors in model.json."""

from typing import Any

from checkpoint_doctor.core.defects import Fault, Remedy, malformed
from checkpoint_doctor.core.dtypes import DTYPES
from checkpoint_doctor.core.index import Group, Storage, Tensor, View
from checkpoint_doctor.core.jsontext import parse_json
from checkpoint_doctor.core.listing import Listing
from checkpoint_doctor.formats.interface import Candidate, Format
from checkpoint_doctor.formats.stated import SHAPE_ERRORS, stated_layout
from checkpoint_doctor.formats.torch_archive import TorchArchive

_DTYPES = {
    **{
        name.upper(): name
        for name in ("bool", "float16", "uint8", "int8", "int16", "int32", "int64")
    },
    "FLOAT": "float32",
    "DOUBLE": "float64",
}


def read(candidate: Candidate) -> Listing | None:
    if candidate.archive is None or not candidate.has_record("model.json"):
        return None
    listing = Listing(TORCHSCRIPT_2019.name, groups={"": Group("")})
    records = TorchArchive(candidate.archive, "model.json", listing)
    text = records.text("model.json") or ""
    if '"mainModule"' not in text:
        return None
    try:
        _read_modules(parse_json(text)[0], records)
    except SHAPE_ERRORS as error:
        raise malformed("model.json is broken: {error}.", error=repr(error)) from error
    records.finish()
    listing.extras["code"] = "<TorchScript>"
    template = "This TorchScript layout is from early 2019, and today's torch cannot load it."
    hint = "`fix --extract` saves the weights as a state dict."
    listing.report(Fault.ARCHIVE_LAYOUT, template, hint, remedy=Remedy.REWRITE)
    return listing


def _read_modules(model: Any, records: TorchArchive) -> None:
    storages: dict[str, Storage] = {}
    pending = [("", model["mainModule"])]
    while pending:
        prefix, module = pending.pop()
        for parameter in module.get("parameters", ()):
            entry = model["tensors"][int(parameter["tensorId"])]
            dtype, record = DTYPES[_DTYPES[entry["dataType"]]], entry["data"]["key"]
            if record not in storages:
                storages[record] = records.whole_record(record, dtype)
            sizes = ([int(n) for n in entry.get(field, ())] for field in ("dims", "strides"))
            view = View(
                storages[record], *stated_layout(int(entry.get("offset", 0)), *sizes), dtype
            )
            name = prefix + parameter["name"]
            records.listing.tensors.append(Tensor(name, "", name, view))
        children = reversed(module.get("submodules", ()))
        pending.extend((f"{prefix}{child['name']}.", child) for child in children)


TORCHSCRIPT_2019 = Format(
    name="torchscript-2019",
    loader="torch.jit.load of a 2019 release",
    read=read,
    keeps_views=True,
    has_checksums=True,
)
