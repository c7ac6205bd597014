"""A diffusers pipeline or a sentence-transformers model: an index, and a folder for each component.

A tensor's key begins with its component's folder, as in `unet/conv_in.weight`.
"""

import posixpath
from collections.abc import Iterator
from dataclasses import replace

from checkpoint_doctor.bundles import model_files
from checkpoint_doctor.bundles.interface import BundleKind, Contents
from checkpoint_doctor.bundles.pretrained.components import INDEXES, MODULES_INDEX, components_in
from checkpoint_doctor.bundles.shards import merge
from checkpoint_doctor.core.bundle import Role
from checkpoint_doctor.core.defects import Fault, damage
from checkpoint_doctor.core.errors import ReadError
from checkpoint_doctor.core.index import Checkpoint, Folder, Group
from checkpoint_doctor.core.jsontext import TextError
from checkpoint_doctor.core.keys import join_key
from checkpoint_doctor.core.text import list_text
from checkpoint_doctor.files.place import Place, escapes_folder
from checkpoint_doctor.formats.shard_names import is_index

_MARKS = ("config_sentence_transformers.json", "sentence_bert_config.json")
# Weights that ONNX Runtime, Flax, OpenVINO and TensorFlow read.
_OTHER_WEIGHTS = (".onnx", ".msgpack", ".xml", ".h5")


def _folders(folder: Place, index: str) -> dict[str, Place] | None:
    """Return the components that are there, or None if the index names none at all."""
    named = [entry.folder for entry in components_in(index, folder.child(index).open())]
    inside = (name for name in named if not name or not escapes_folder(name))
    places = {name: folder.child(name) if name else folder for name in inside}
    return {name: place for name, place in places.items() if place.is_folder()} if named else None


def _usable_folders(folder: Place, index: str) -> dict[str, Place] | None:
    """If the index is broken, which a rule reports, take every folder for a component."""
    try:
        return _folders(folder, index)
    except (TextError, ReadError):
        is_foreign = index == MODULES_INDEX and not any(folder.child(n).exists() for n in _MARKS)
        inner = {name: folder.child(name) for name in folder.names()}
        found = {name: place for name, place in inner.items() if place.is_folder()}
        return None if is_foreign else found | ({"": folder} if index == MODULES_INDEX else {})


def find(folder: Place, names: list[str]) -> Iterator[Contents]:
    index = next((name for name in INDEXES if name in names), None)
    if index is None or (places := _usable_folders(folder, index)) is None:
        return
    listed, parts = {name: place.names() for name, place in places.items()}, {index: Role.CONFIG}
    for name, files in listed.items():
        parts |= {join_key(name, file): role for file, role in _roles(files).items()}
    # Configs alone are kept for from_single_file, and are not a checkpoint.
    if any(map(model_files.entry_points, listed.values())):
        yield Contents(parts, is_sharded=True)


def _roles(names: list[str]) -> dict[str, Role]:
    roles = {name: Role.CONFIG for name in names if name.endswith("config.json")}
    if not model_files.entry_points(names):
        roles |= {name: Role.COMPONENT for name in names if name.endswith(_OTHER_WEIGHTS)}
    return roles | {n: Role.INDEX for n in names if is_index(n)} | model_files.companions(names)


def entered_by(name: str) -> Contents | None:
    return Contents({name: Role.INDEX}, name, is_default=False) if name in INDEXES else None


def components_of(folder: Place, contents: Contents) -> dict[str, Place]:
    return _usable_folders(folder, next(iter(contents.parts))) or {}


def read(folder: Place, contents: Contents) -> Checkpoint:
    index, components = next(iter(contents.parts)), dict(contents.components)
    if not components:
        template = "{file} names no component that has weights."
        raise damage(Fault.NOT_A_CHECKPOINT, template, "Name a weight file.", file=index)
    if list(components) == [""]:
        return components[""]
    inside = {name: _within(name, part) for name, part in components.items()}
    homes = {tensor: tensor.shard for part in inside.values() for tensor in part.tensors}
    listing = merge(inside, {})
    for tensor in listing.tensors:
        tensor.shard = homes[tensor]
    listing.shadowed = [tensor for part in inside.values() for tensor in part.shadowed]
    # Where formats are mixed, asking for safetensors must be a conversion.
    others = (part.format for part in components.values() if part.tensors and part.pickle)
    listing.format = next(others, listing.format)
    shards = {
        posixpath.join(name, file): shard
        for name, part in components.items()
        for file, shard in (part.folder.shards if part.folder else {}).items()
    }
    listing.folder = Folder(shards, index, {}, components)
    if "" not in components and (beside := model_files.entry_points(folder.names())):
        listing.notes.append(f"The components were read, but not {list_text(beside)} beside them.")
    listing.content = folder.child(index).open()
    return listing.finished()


def _within(name: str, component: Checkpoint) -> Checkpoint:
    def inside(path: str) -> str:
        return join_key(name, path) if path else name

    tensors, shadowed = (
        [
            replace(
                t,
                key=inside(t.key),
                group=None if t.group is None else inside(t.group),
                shard=inside(t.shard or ""),
            )
            for t in listed
        ]
        for listed in (component.tensors, component.shadowed)
    )
    return replace(
        component,
        tensors=tensors,
        shadowed=shadowed,
        groups={inside(p): Group(inside(p), group.kind) for p, group in component.groups.items()},
        extras={inside(key): text for key, text in component.extras.items()},
        defects=[replace(d, keys=tuple(map(inside, d.keys))) for d in component.defects],
        notes=[f"{name}: {note}" if name else note for note in component.notes],
    )


PIPELINE = BundleKind(
    name="pipeline", find=find, components=components_of, read=read, entered_by=entered_by
)
