"""Shards with an index, or one weight file with companions, read as one checkpoint."""

import re
from dataclasses import replace
from typing import Any

from checkpoint_doctor.core import limits
from checkpoint_doctor.core.defects import DamageError, Defect, Fault, Remedy, over_limit
from checkpoint_doctor.core.findings import Severity
from checkpoint_doctor.core.index import Checkpoint, Folder, Group, PickleFacts, Tensor
from checkpoint_doctor.core.jsontext import TextError, decode_text, line_of, parse_json
from checkpoint_doctor.core.suffixes import suffix_misleads
from checkpoint_doctor.core.text import list_text
from checkpoint_doctor.files.place import Place, escapes_folder
from checkpoint_doctor.formats.detect import read_file
from checkpoint_doctor.formats.folders.shard_names import (
    Series,
    absent_shards,
    group_by_series,
    number_of,
    series_of,
    with_number,
)
from checkpoint_doctor.formats.impostors import describe_impostor
from checkpoint_doctor.formats.interface import Candidate
from checkpoint_doctor.formats.registry import UNKNOWN

_REINDEX = "`fix` writes an index that agrees with the shards."
_MOST_SHARDS_SOUGHT = 2000
# A block has layers of its own, unlike the members of a Sequential, whose numbers have gaps.
_BLOCK = re.compile(r"((?:\w+\.)*?(?:layers?|blocks?|h)\.)([0-9]{1,6})\.\w+\.")
_FETCH = "Download the folder again. Failing that, `fix --salvage` writes what is there."


def read_indexed(folder: Place, index_name: str) -> Checkpoint:
    index, repeated_lines = _read_index(folder.child(index_name))
    weight_map: dict[str, str] = index["weight_map"]
    listed = sorted(set(weight_map.values()))
    outside = [name for name in listed if escapes_folder(name)]
    shards = _read_shards(folder, [name for name in listed if name not in outside])
    present = list(shards)
    found = {tensor.key for shard in shards.values() for tensor in shard.tensors}
    if not found.issuperset(weight_map):
        shards |= _renamed_shards(folder, present, set(weight_map) - found)
    for name, shard in _read_shards(folder, _unnamed_shards(list(shards))).items():
        # One whose keys the index puts elsewhere has been replaced.
        if any(tensor.key not in weight_map for tensor in shard.tensors):
            shards[name] = shard
    checkpoint = _merge(shards, weight_map)
    checkpoint.folder = Folder(shards, index_name, index)
    for series, names in group_by_series(listed).items():
        if len(names) < series.total and len(shards) < series.total:
            checkpoint.notes.append(
                f"The index names {len(names)} of {series.total} shards. Use --model to see "
                "whether tensors are missing."
            )
    absent_files = [name for name in listed if name not in present and name not in outside]
    _report_entries(checkpoint, weight_map, absent_files, outside)
    opening = folder.child(index_name).open().read(0, 2)
    if opening[:1] in (b"\xef", b"\xff", b"\xfe") or b"\0" in opening:
        how = "opens with a byte order mark" if opening[:1] == b"\xef" else "is in UTF-16"
        message = f"{index_name} {how}, so from_pretrained fails to decode it."
        hint = "`fix` writes the index as plain UTF-8."
        checkpoint.defects.append(Defect(Fault.SHARD_INDEX, message, hint, (), Remedy.REWRITE))
    if repeated_lines:
        message = (
            f"The index lists keys twice, on line {list_text(map(str, repeated_lines.values()))}."
        )
        _defect(checkpoint, message, list(repeated_lines), Severity.WARNING)
    if not isinstance(index.get("metadata"), dict):
        _defect(
            checkpoint, "The index has no `metadata`, so from_pretrained fails with a KeyError."
        )
    return checkpoint


def read_unindexed(folder: Place, series: Series, names: list[str]) -> Checkpoint:
    shards = _read_shards(folder, names)
    checkpoint = _merge(shards, {})
    index_name = series.name.index_file(series.suffix)
    checkpoint.folder = Folder(shards, index_name, {})
    message = f"The shards have no {index_name}, so from_pretrained cannot find them."
    if absent := absent_shards(list(shards)) if shards else tuple(names):
        total = len(shards) + len(absent)
        message += f" Only {len(shards)} of {total} shards are here, without {list_text(absent)}."
    elif layer := _lost_layer(checkpoint, list(shards)):
        message += (
            f" Nothing holds {layer}, so they seem to be numbered from 0 to {series.total}, and "
            "one is lost."
        )
    else:
        action = f"wrote an index of the {len(shards)} shards"
        if len(shards) == series.total:
            doubt = (
                f". Some programs number shards from 0 to {series.total}, so the names cannot show "
                "whether one more exists; --model shows if tensors are missing"
            )
            message, action = f"{message.rstrip('.')}{doubt}.", action + doubt
        defect = Defect(Fault.SHARD_INDEX, message, _REINDEX, (), Remedy.REWRITE, action=action)
        checkpoint.defects.append(defect)
        return checkpoint
    checkpoint.defects.append(Defect(Fault.SHARD_INDEX, message, _FETCH, (), Remedy.SALVAGE))
    return checkpoint


def _lost_layer(checkpoint: Checkpoint, names: list[str]) -> str | None:
    """Return the first block of a stack, if it is absent and so is a shard numbered 0."""
    if 0 in map(number_of, names):
        return None
    blocks = {(found[1], found[2]) for t in checkpoint.tensors if (found := _BLOCK.match(t.key))}
    return min((f"{stack}0" for stack, _ in blocks if (stack, "0") not in blocks), default=None)


def read_single(folder: Place, name: str) -> Checkpoint:
    shard = read_file(folder.child(name).open())
    for tensor in shard.tensors:
        tensor.shard = name
    return replace(shard, folder=Folder({name: shard}, None, {}), notes=list(shard.notes))


def _read_shards(folder: Place, names: list[str]) -> dict[str, Checkpoint]:
    places = {name: folder.child(name) for name in names}
    return {name: read_file(place.open()) for name, place in places.items() if place.is_present()}


def _read_index(place: Place) -> tuple[dict[str, Any], dict[str, int]]:
    source = place.open()
    if source.size_bytes > limits.HEADER_BYTES:
        raise over_limit("The size of the index in bytes", limits.HEADER_BYTES)
    try:
        text = decode_text(source.read_all())
        index, repeated = parse_json(text)
        weight_map = index.get("weight_map") if isinstance(index, dict) else None
        if not isinstance(weight_map, dict) or not weight_map:
            raise TextError(f"line {line_of(text, 'weight_map')}: it needs a `weight_map` of keys")
        for key, name in weight_map.items():
            if not isinstance(name, str):
                raise TextError(f"line {line_of(text, key)}: {key} is not mapped to a file name")
    except TextError as error:
        message = f"{place.name} cannot be read: {error}."
        hint = "Correct it, or delete it and let `fix` write a new one."
        if b"{" not in (candidate := Candidate(source)).head:
            impostor = describe_impostor(candidate)
            message, hint = f"{place.name}: {impostor.message}", impostor.hint
        raise DamageError(Defect(Fault.SHARD_INDEX, message, hint)) from error
    return index, {key: line_of(text, key, 1) for key in repeated[:100]}


def _renamed_shards(folder: Place, present: list[str], wanted: set[str]) -> dict[str, Checkpoint]:
    """Find shards that the index misnames. Shards of another save must never be mixed in."""
    own_series = {series_of(name) for name in present}
    matches = []
    for series, names in group_by_series(folder.names()).items():
        if own_series <= {series}:
            shards = _read_shards(folder, [name for name in names if name not in present])
            if any(t.key in wanted for shard in shards.values() for t in shard.tensors):
                matches.append(shards)
    return matches[0] if len(matches) == 1 else {}


def _unnamed_shards(named: list[str]) -> list[str]:
    """Return the names that would complete each series."""
    return [
        other
        for series, names in group_by_series(named).items()
        if len(names) <= series.total <= _MOST_SHARDS_SOUGHT
        for number in range(series.total + 1)
        if (other := with_number(names[0], number)) not in named
    ]


def _merge(shards: dict[str, Checkpoint], weight_map: dict[str, str]) -> Checkpoint:
    rightly_named_first = sorted(shards, key=lambda n: suffix_misleads(n, shards[n].format))
    formats = [shards[n].format for n in rightly_named_first if shards[n].format != UNKNOWN.name]
    merged = Checkpoint(formats[0] if formats else UNKNOWN.name, groups={"": Group("")})
    chosen: dict[str, Tensor] = {}
    duplicated = []
    for name, shard in shards.items():
        _absorb(merged, name, shard, weight_map)
        for tensor in shard.tensors:
            tensor.shard = name
            duplicated += [tensor.key] if tensor.key in chosen else []
            if tensor.key not in chosen or weight_map.get(tensor.key) == name:
                chosen[tensor.key] = tensor
    merged.tensors = list(chosen.values())
    merged.shadowed = [
        t for shard in shards.values() for t in shard.tensors if chosen[t.key] is not t
    ]
    if duplicated:
        message = (
            "Keys are in more than one shard, and from_pretrained takes whichever it reads last."
        )
        hint = (
            "`fix` keeps one copy if they are equal; with --unsafe, the one that the index names."
        )
        keys = tuple(dict.fromkeys(duplicated))
        merged.defects.append(Defect(Fault.SHARD_INDEX, message, hint, keys, Remedy.REWRITE))
    return merged


def _absorb(merged: Checkpoint, name: str, shard: Checkpoint, weight_map: dict[str, str]) -> None:
    merged.size_bytes += shard.size_bytes
    merged.storages += shard.storages
    merged.metadata |= shard.metadata
    merged.extras |= shard.extras
    merged.neighbours += shard.neighbours
    merged.placeholders |= shard.placeholders
    merged.notes += [note for note in shard.notes if note not in merged.notes]
    for path, group in shard.groups.items():
        own = merged.groups.setdefault(path, Group(path, group.kind))
        own.others |= group.others
        if group.modules is not None:
            own.modules = (own.modules or {}) | group.modules
    if shard.pickle is not None:
        before = merged.pickle or shard.pickle
        merged.pickle = PickleFacts(
            shard.pickle.protocol,
            tuple(dict.fromkeys(before.globals + shard.pickle.globals)),
            tuple(dict.fromkeys(before.obstacles + shard.pickle.obstacles)),
        )
    for defect in shard.defects:
        defect = replace(defect, message=f"{name}: {defect.message}")  # noqa: PLW2901
        if defect.remedy is Remedy.NONE and not shard.tensors:
            lost = tuple(key for key, owner in weight_map.items() if owner == name)
            defect = replace(defect, keys=lost, remedy=Remedy.SALVAGE)  # noqa: PLW2901
        merged.defects.append(defect)


def _defect(
    checkpoint: Checkpoint,
    message: str,
    keys: list[str] | None = None,
    severity: Severity = Severity.ERROR,
) -> None:
    checkpoint.defects.append(
        Defect(Fault.SHARD_INDEX, message, _REINDEX, tuple(keys or ()), Remedy.REWRITE, severity)
    )


def _report_entries(
    checkpoint: Checkpoint, weight_map: dict[str, str], absent_files: list[str], outside: list[str]
) -> None:
    where = {tensor.key: tensor.shard for tensor in checkpoint.tensors}
    explained = {key for defect in checkpoint.defects for key in defect.keys}
    absent = [key for key in weight_map if key not in where and key not in explained]
    misplaced = [key for key, name in weight_map.items() if where.get(key, name) != name]
    unlisted = [key for key in where if key not in weight_map]
    if absent:
        if outside:
            cause = (
                f"The index points outside its folder, to {list_text(outside)}, which was not read"
            )
        elif absent_files:
            cause = f"The index names {list_text(absent_files)}, absent from the folder"
        else:
            cause = "The index lists tensors that no shard holds"
        message = f"{cause}. from_pretrained fails, or leaves these weights at random values."
        checkpoint.defects.append(
            Defect(Fault.SHARD_INDEX, message, _FETCH, tuple(absent), Remedy.SALVAGE)
        )
    if misplaced and (absent_files or outside):
        names = list_text(absent_files + outside, 2)
        _defect(
            checkpoint,
            f"The index is stale: it names {names}, but the tensors are in other files.",
            misplaced,
        )
    elif misplaced:
        message = "The index puts tensors in the wrong shard, so loaders that trust it miss them."
        _defect(checkpoint, message, misplaced)
    if unnamed := {where[key] or "" for key in unlisted}.difference(weight_map.values()):
        message = f"The index leaves out {list_text(sorted(unnamed))}, so no loader reads that."
        _defect(checkpoint, message, unlisted)
    elif unlisted:
        message = "The shards hold tensors that the index does not list, so some loaders skip them."
        _defect(checkpoint, message, unlisted, Severity.WARNING)
