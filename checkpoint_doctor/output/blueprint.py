"""Lays a planned checkpoint out as one file, or as a folder of shards."""

import json
from collections.abc import Iterable
from dataclasses import dataclass, field, replace

from checkpoint_doctor.bundles.model_files import require_same_entry
from checkpoint_doctor.core.bundle import Role
from checkpoint_doctor.core.errors import DoctorError
from checkpoint_doctor.core.index import Bundle, Checkpoint, Folder, Group, Part, Storage, Tensor
from checkpoint_doctor.core.keys import join_key
from checkpoint_doctor.core.source import ByteSource
from checkpoint_doctor.core.values import Scan
from checkpoint_doctor.formats.interface import Blueprint
from checkpoint_doctor.formats.naming import suffix_misleads
from checkpoint_doctor.formats.registry import FORMATS
from checkpoint_doctor.formats.shard_names import WeightName, weight_name
from checkpoint_doctor.output.components import planned_components


@dataclass(slots=True)
class FolderBlueprint:
    # The file that a loader opens first: the index, or the only weight file.
    entry: str
    files: dict[str, Blueprint] = field(default_factory=dict)
    # Those of the files that are copies of the input's, under the same name.
    untouched: set[str] = field(default_factory=set)
    # Those that hold no weights, such as an edited config.
    companions: set[str] = field(default_factory=set)
    # In a pipeline: the entry of each component, by its folder.
    components: dict[str, str] = field(default_factory=dict)

    @property
    def size_bytes(self) -> int:
        return sum(blueprint.size_bytes for blueprint in self.files.values())


def verbatim(content: ByteSource | None) -> Blueprint:
    assert content is not None
    blueprint = Blueprint(is_copy=True)
    blueprint.append(Storage("", content.size_bytes, data=content))
    return blueprint


def file_blueprint(planned: Checkpoint) -> Blueprint:
    write = FORMATS[planned.format].write
    assert write is not None
    return write(planned)


def folder_blueprint(
    planned: Checkpoint,
    new_parts: Iterable[Part],
    source: Checkpoint,
    most_bytes: int | None,
    changed: bool,
) -> FolderBlueprint:
    """`changed` says whether the plan concerns the weight files at all."""
    is_pipeline = source.folder is not None and source.folder.components
    result = (_pipeline_files if is_pipeline else _weight_files)(
        planned, source, most_bytes, changed
    )
    for part in new_parts:
        result.files[part.name] = verbatim(part.source())
        result.companions.add(part.name)
    return result


def _pipeline_files(
    planned: Checkpoint, source: Checkpoint, most_bytes: int | None, changed: bool
) -> FolderBlueprint:
    index = source.folder.index_name if source.folder else None
    assert index is not None
    result = FolderBlueprint(index, {index: verbatim(source.content)}, companions={index})
    for name, new, old in planned_components(planned, source):
        is_touched = changed and not _is_untouched(old, list(new.tensors), new)
        weights = _weight_files(new, old, most_bytes, is_touched)
        result.files |= {join_key(name, file): part for file, part in weights.files.items()}
        result.untouched |= {join_key(name, file) for file in weights.untouched}
        result.components[name] = weights.entry
    return result


def _weight_files(
    planned: Checkpoint, source: Checkpoint, most_bytes: int | None, changed: bool
) -> FolderBlueprint:
    folder = source.folder
    keeps_names = folder is not None and most_bytes is None and planned.format == source.format
    if folder is not None and keeps_names and folder.index_name is None:
        (name,) = folder.shards
        blueprint = file_blueprint(planned) if changed else verbatim(source.content)
        return FolderBlueprint(name, {name: blueprint}, set() if changed else {name})
    shards = (
        _as_before(planned, folder)
        if folder and most_bytes is None
        else _by_size(planned, most_bytes or 0)
    )
    index_name = folder.index_name if folder and keeps_names else None
    if not keeps_names:
        shards, index_name = _renamed(planned, list(shards.values()), folder)
    result = FolderBlueprint(index_name or next(iter(shards)))
    require_same_entry(source, result.entry)
    for position, (name, tensors) in enumerate(shards.items()):
        old = folder.shards.get(name) if folder and keeps_names else None
        if (
            old is not None
            and _is_untouched(old, tensors, planned)
            and not suffix_misleads(name, old.format)
        ):
            result.files[name] = verbatim(old.content)
            result.untouched.add(name)
        else:
            result.files[name] = file_blueprint(_shard(planned, tensors, position == 0))
    if index_name is not None:
        result.files[index_name] = _index(shards, folder.index if folder else {})
    return result


def with_companions(written: Checkpoint, planned: Checkpoint, entry: str) -> Checkpoint:
    """Give a folder's new weights the configs and tokenizer that will lie beside them."""
    parts = planned.bundle.parts if planned.bundle else ()
    beside = [part for part in parts if part.role in (Role.CONFIG, Role.TOKENIZER, Role.COMPONENT)]
    if not beside:
        return written
    bundle = (written.bundle or Bundle("", ())).with_parts(beside)
    return replace(
        written, bundle=bundle, folder=written.folder or Folder({entry: written}, None, {})
    )


def refuse_lost_bytes(output: Blueprint | FolderBlueprint, scan: Scan, label: str) -> None:
    """Salvage drops tensors, but any other object may hold on to a damaged storage."""
    damaged = scan.damaged()
    for blueprint in output.files.values() if isinstance(output, FolderBlueprint) else [output]:
        for _, storage in blueprint.payloads:
            if storage in damaged or not storage.complete:
                raise DoctorError(
                    f"{label}: storage {storage.name} is lost, and an object other than a tensor "
                    "needs it. Nothing was written. Add --extract to write the weights alone."
                )


def _as_before(planned: Checkpoint, folder: Folder) -> dict[str, list[Tensor]]:
    shards: dict[str, list[Tensor]] = {name: [] for name in sorted(folder.shards)}
    for tensor in planned.tensors:
        shards[tensor.shard or max(shards)].append(tensor)
    return {name: tensors for name, tensors in shards.items() if tensors}


def _by_size(planned: Checkpoint, most_bytes: int) -> dict[str, list[Tensor]]:
    """Fill shards in key order. Tied keys go together where the format can tie them."""
    can_tie = FORMATS[planned.format].keeps_views
    shards: list[list[Tensor]] = [[]]
    homes: dict[Storage | None, list[Tensor]] = {}
    used_bytes = 0
    for tensor in planned.tensors:
        storage = tensor.view.storage
        if can_tie and storage is not None and storage in homes:
            homes[storage].append(tensor)
            continue
        size_bytes = sum(part.size_bytes for part in tensor.storages())
        if shards[-1] and used_bytes + size_bytes > most_bytes:
            shards.append([])
            used_bytes = 0
        shards[-1].append(tensor)
        homes[storage], used_bytes = shards[-1], used_bytes + size_bytes
    return {str(number): tensors for number, tensors in enumerate(shards)}


def _renamed(
    planned: Checkpoint, shards: list[list[Tensor]], folder: Folder | None
) -> tuple[dict[str, list[Tensor]], str | None]:
    suffix = FORMATS[planned.format].shard_suffix
    if suffix is None:
        raise DoctorError(
            f"A folder of shards is safetensors or torch, not {planned.format}. Use --to."
        )
    # Loaders go by the name, so an adapter must stay an adapter, and a variant a variant.
    old = folder and weight_name(folder.index_name or next(iter(folder.shards)))
    name = old or WeightName("model")
    if len(shards) == 1:
        return {name.single_file(suffix): shards[0]}, None
    named = {
        name.shard_file(suffix, n, len(shards)): tensors for n, tensors in enumerate(shards, 1)
    }
    return named, name.index_file(suffix)


def _is_untouched(old: Checkpoint, tensors: list[Tensor], planned: Checkpoint) -> bool:
    swapped = any(storage.big_endian for storage in old.storages)
    troubled = old.defects or swapped or (old.pickle and old.pickle.obstacles)
    same_entries = all(key in planned.extras for key in old.extras)
    tag = old.metadata.get("format")
    same_tag = not FORMATS[old.format].keeps_metadata or tag == planned.metadata.get("format", tag)
    return set(tensors) == set(old.tensors) and same_entries and same_tag and not troubled


def _shard(planned: Checkpoint, tensors: list[Tensor], is_first: bool) -> Checkpoint:
    group = planned.groups.get("", Group(""))
    kept = replace(group, others=group.others if is_first else {})
    return replace(planned, tensors=tensors, groups={"": kept}, document=None)


def _index(shards: dict[str, list[Tensor]], old: dict[str, object]) -> Blueprint:
    tensors = [tensor for members in shards.values() for tensor in members]
    metadata = old.get("metadata")
    metadata = dict(metadata) if isinstance(metadata, dict) else {}
    metadata["total_size"] = sum(tensor.view.size_bytes for tensor in tensors)
    weight_map = {tensor.key: name for name, members in shards.items() for tensor in members}
    text = json.dumps(
        {**old, "metadata": metadata, "weight_map": weight_map}, indent=2, sort_keys=True
    )
    blueprint = Blueprint()
    blueprint.append(f"{text}\n".encode())
    return blueprint
