"""torch.distributed.checkpoint folders, read as the state dict that was saved."""

import re
from collections.abc import Iterator
from dataclasses import replace
from math import prod

from checkpoint_doctor.bundles.interface import BundleKind, Contents
from checkpoint_doctor.bundles.metadata_classes import other_globals
from checkpoint_doctor.bundles.pieces.copies import are_equal, differing, differs_by_design
from checkpoint_doctor.bundles.pieces.siblings import absent_beside
from checkpoint_doctor.bundles.tiling import tiling_problem
from checkpoint_doctor.core import limits
from checkpoint_doctor.core.bundle import Role
from checkpoint_doctor.core.defects import (
    SALVAGE_THE_REST,
    DamageError,
    Defect,
    Fault,
    Remedy,
    damage,
    malformed,
)
from checkpoint_doctor.core.dtypes import DType
from checkpoint_doctor.core.findings import Severity
from checkpoint_doctor.core.index import Checkpoint, Form, Storage, View, whole_view
from checkpoint_doctor.core.layout import Dims
from checkpoint_doctor.core.listing import Listing
from checkpoint_doctor.core.pieces import Piece
from checkpoint_doctor.core.source import ByteSource, Window
from checkpoint_doctor.files.place import Place, escapes_folder
from checkpoint_doctor.formats.bounds import check_bounds
from checkpoint_doctor.formats.detect import read_file
from checkpoint_doctor.formats.pickled.document import enter_pickle
from checkpoint_doctor.formats.pickled.recognise import BrokenTensorError, dims_of, dtype_of
from checkpoint_doctor.formats.pickled.tensor_nodes import plain_tensor
from checkpoint_doctor.formats.registry import DISTRIBUTED
from checkpoint_doctor.formats.stated import SHAPE_ERRORS
from checkpoint_doctor.pickles.nodes import (
    CallNode,
    Dict,
    Global,
    Node,
    Pickle,
    fields_of,
    flat_items,
    pairs_of,
)
from checkpoint_doctor.pickles.parse import parse
from checkpoint_doctor.values.boxes import Box

METADATA_NAME = re.compile(r"(__\d+)?\.metadata")
_Path = tuple[str | int, ...]
_MEMORY_FORMATS = ((0,), (1,), (2,))


class _Reader:
    def __init__(self, folder: Place) -> None:
        self.folder = folder
        self.listing = Listing(DISTRIBUTED.name)
        self.entries: dict[str, dict[str, Node]] = {}
        self.boxes: dict[str, list[Box]] = {}
        self.paths: dict[str, _Path] = {}
        self.places: dict[str, dict[Dims | None, list[dict[str, Node]]]] = {}
        self.unequal: dict[str, None] = {}
        self.globals: dict[str, Global] = {}
        # For each kind of fault: its first example, and all the keys that it cost.
        self.losses: dict[Fault, tuple[Defect, list[str]]] = {}

    def read_metadata(self, name: str) -> None:
        pickle = parse(self.folder.child(name).open())
        self.globals |= other_globals(pickle, name)
        fields = _fields(pickle.root)
        for key, entry in fields_of(fields["state_dict_metadata"]).items():
            self.entries[key] = _fields(entry)
            chunks = map(_fields, self.entries[key].get("chunks", ()))
            boxes = [(dims_of(chunk["offsets"]), dims_of(chunk["sizes"])) for chunk in chunks]
            # Ranks that save on their own each list the tensors that all of them hold.
            known = self.boxes.setdefault(key, [])
            known += [box for box in boxes if box not in known]
        for key, path in fields_of(fields.get("planner_data")).items():
            if not path or len(path) > limits.RANK or not all(type(s) in (str, int) for s in path):
                raise ValueError("a key's path is broken")
            if key != ".".join(map(str, path)):
                raise malformed("{file} spells the key {key} in two ways.", key, file=name, key=key)
            self.paths[key] = tuple(path)
        for index, place in pairs_of(flat_items(fields["storage_data"]) or []):
            what = _fields(index)
            corner = None if what.get("offset") is None else dims_of(what["offset"])
            self.places.setdefault(_text(what["fqn"]), {}).setdefault(corner, []).append(
                _fields(place)
            )

    def node_for(self, name: str, key: str) -> Node:
        entry, places = self.entries[name], self.places.get(name, {})
        node = None
        try:
            if "size" not in entry:
                return self.value(places[None][0] if None in places else None, key)
            dtype = _dtype_in(entry["properties"])
            shape = dims_of(entry["size"])
            storage = Storage(name, prod(shape) * dtype.size_bytes, dtype)
            self.listing.storages.append(storage)
            node = plain_tensor(whole_view(storage, shape, dtype))
            storage.data = self.assemble(shape, dtype, name, key)
        except DamageError as error:
            # One entry is lost; the others can still be read.
            self.losses.setdefault(error.defect.fault, (error.defect, []))[1].append(key)
        return node

    def piece(self, place: dict[str, Node] | None, key: str) -> Checkpoint:
        if place is None:
            raise damage(Fault.SHARD_INDEX, "The metadata does not say where {key} is.", key=key)
        name = _text(place["relative_path"])
        offset, length = dims_of((place["offset"], place["length"]))
        if escapes_folder(name):
            raise damage(Fault.OUT_OF_BOUNDS, "{file} points outside the folder.", file=name)
        if not self.folder.child(name).is_present():
            raise damage(Fault.SHARD_INDEX, "{file} is absent from the folder.", file=name)
        if place.get("transform_descriptors"):
            raise malformed("{key} is compressed by an extension, which is not read.", key=key)
        data = Window(self.folder.child(name).open(), offset, length)
        if missing_bytes := length - data.size_bytes:
            template = "{file} is cut short by {missing_bytes:,} bytes or more."
            raise damage(Fault.TRUNCATED, template, file=name, missing_bytes=missing_bytes)
        piece = read_file(data)
        if piece.defects:
            raise DamageError(replace(piece.defects[0].within(name), fault=Fault.MALFORMED))
        if not isinstance(piece.document, Pickle):
            raise malformed("A chunk in {file} is not torch.save data.", file=name)
        for storage in piece.storages:
            storage.serves = (key,)
        self.listing.storages += piece.storages
        self.globals |= piece.document.globals
        return piece

    def value(self, place: dict[str, Node] | None, key: str) -> Node:
        document = self.piece(place, key).document
        assert isinstance(document, Pickle)
        return document.root

    def assemble(self, shape: Dims, dtype: DType, name: str, key: str) -> ByteSource:
        from checkpoint_doctor.values.computed import Computed
        from checkpoint_doctor.values.operations.concatenate import Tiled

        boxes = [box for box in self.boxes[name] if 0 not in box[1]]
        if problem := tiling_problem(key, shape, boxes):
            raise DamageError(problem)
        chunks: dict[Dims, View] = {}
        for corner, size in boxes:
            places = self.places.get(name, {}).get(corner)
            copies = [self.chunk(place, key, (corner, size), dtype) for place in places or (None,)]
            chunks[corner] = copies[0]
            if len(copies) > 1 and not (differs_by_design(key, copies[0]) or are_equal(copies)):
                self.unequal[key] = None
        return Computed(Tiled(tuple(chunks.values()), shape, dtype, tuple(chunks)))

    def chunk(self, place: dict[str, Node] | None, key: str, box: Box, dtype: DType) -> View:
        tensors = self.piece(place, key).tensors
        if [(t.form, t.view.shape, t.view.dtype) for t in tensors] != [(Form.DENSE, box[1], dtype)]:
            template = "The chunk of {key} at {corner} is not of the stated shape and dtype."
            raise damage(Fault.SHARD_INDEX, template, key=key, corner=box[0])
        if not tensors[0].view.walkable:
            raise damage(Fault.OVER_LIMIT, "A chunk of {key} expands past the limit.", key=key)
        return tensors[0].view


def _fields(node: Node) -> dict[str, Node]:
    """Return an object's attributes. Unpickling fails on a name that is not text."""
    if type(node) is not CallNode or not node.path or len(node.steps or ()) > 1:
        raise ValueError("an object is something else")
    if not all(type(name) is str for name in (flat_items(node.state) or [])[::2]):
        raise ValueError("an attribute's name is not text")
    return fields_of(node)


def _text(node: Node) -> str:
    if not isinstance(node, str):
        raise ValueError("a name is not text")
    return node


def _dtype_in(properties: Node) -> DType:
    if not properties.path:
        raise ValueError("the properties are of no class")
    if type(properties.state) is not tuple:
        return dtype_of(fields_of(properties.state)["dtype"])
    dtype, _, _, memory_format, _ = properties.state
    # Some releases of Python pickle a member of an enum by its name.
    if memory_format.path != "builtins.getattr" and memory_format.arguments not in _MEMORY_FORMATS:
        raise ValueError("the memory format is unknown")
    return dtype_of(dtype)


def _nest(leaves: list[tuple[_Path, Node]]) -> Node:
    """Rebuild the dicts and lists that were flattened on saving."""
    root = Dict()
    containers: dict[_Path, Node] = {(): root}
    for path, leaf in leaves:
        for depth, step in enumerate(path, start=1):
            if path[:depth] in containers:
                continue
            child = leaf if depth == len(path) else [] if type(path[depth]) is int else Dict()
            parent = containers[path[: depth - 1]]
            containers[path[:depth]] = child
            if type(parent) is list and isinstance(step, int) and step < limits.TENSORS:
                parent.extend([None] * (step + 1 - len(parent)))
                parent[step] = child
            else:
                parent.items += [step, child]
    return root


def _is_part(name: str) -> bool:
    return name.endswith((".distcp", ".metadata"))


def recognise(_: Checkpoint, place: Place) -> Piece | None:
    if not place.name.endswith(".distcp"):
        return None
    return Piece(
        what="one rank's chunks of a torch.distributed.checkpoint folder",
        hint="Give the folder instead.",
        absent=absent_beside(place, [".metadata"]),
        counted=False,
    )


def find(_: Place, names: list[str]) -> Iterator[Contents]:
    if names == [".metadata"] or any(name.endswith(".distcp") for name in names):
        parts = filter(_is_part, names)
        yield Contents({n: Role.PIECE if n.endswith(".distcp") else Role.INDEX for n in parts})


def read(folder: Place, contents: Contents) -> Checkpoint:
    names = list(contents.parts)
    reader = _Reader(folder)
    listing, metadata_names = reader.listing, list(filter(METADATA_NAME.fullmatch, names))
    if not metadata_names:
        template = "The folder has shards but no .metadata, which torch writes last."
        listing.report(Fault.TRUNCATED, template, "Use an earlier checkpoint.")
        return listing.finished()
    try:
        for name in metadata_names:
            reader.read_metadata(name)
        paths = {name: reader.paths.get(name, (name,)) for name in reader.entries}
        root = _nest(
            [(p, reader.node_for(name, "/".join(map(str, p)))) for name, p in paths.items()]
        )
    except (*SHAPE_ERRORS, BrokenTensorError) as error:
        raise malformed("The .metadata file does not describe the folder's tensors.") from error
    enter_pickle(listing, Pickle(root, globals=reader.globals))
    for example, keys in reader.losses.values():
        defect = replace(example, hint=SALVAGE_THE_REST, keys=tuple(keys), remedy=Remedy.SALVAGE)
        listing.defects.append(replace(defect, severity=Severity.ERROR))
    if reader.unequal:
        listing.defects.append(differing(list(reader.unequal)))
    listing.size_bytes = sum(folder.child(name).open().size_bytes for name in names)
    check_bounds(listing)
    return listing.finished()


DISTRIBUTED_FOLDER = BundleKind(
    name="distributed", find=find, read=read, may_hold=_is_part, recognise=recognise
)
