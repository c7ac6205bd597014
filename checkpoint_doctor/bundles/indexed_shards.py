"""Shards with an index, as transformers and diffusers write them."""

import json
from collections.abc import Iterable, Iterator
from dataclasses import replace
from typing import Any

from checkpoint_doctor.bundles import model_files
from checkpoint_doctor.bundles.interface import BundleKind, Contents
from checkpoint_doctor.bundles.shards import FETCH, REINDEX, merge, read_shards
from checkpoint_doctor.core import limits
from checkpoint_doctor.core.bundle import Role
from checkpoint_doctor.core.defects import DamageError, Fault, Remedy, damage, over_limit
from checkpoint_doctor.core.findings import Severity
from checkpoint_doctor.core.index import Checkpoint, Folder
from checkpoint_doctor.core.jsontext import TextError, decode_text, line_of, parse_json
from checkpoint_doctor.core.listing import Listing
from checkpoint_doctor.files.place import Place, escapes_folder
from checkpoint_doctor.formats.impostors import describe_impostor
from checkpoint_doctor.formats.interface import Candidate
from checkpoint_doctor.formats.shard_names import group_by_series, is_index, series_of, with_number

_MOST_SHARDS_SOUGHT = 2000


def find(folder: Place, names: list[str]) -> Iterator[Contents]:
    indexes = [name for name in names if is_index(name)]
    chosen = model_files.chosen_entry(folder, names)
    if chosen and is_index(chosen) and chosen not in names and "/" in chosen:
        indexes.append(chosen)
    for name in indexes:
        parts = {name: Role.INDEX, **model_files.companions(names)}
        yield Contents(parts, name, is_default=name == chosen, is_sharded=True)


def entered_by(name: str) -> Contents | None:
    if not is_index(name):
        return None
    return Contents({name: Role.INDEX}, name, is_default=False, is_sharded=True)


def read(folder: Place, contents: Contents) -> Checkpoint:
    assert contents.entry is not None
    checkpoint = _read_with_shards(folder, contents.entry).finished()
    if not contents.is_default:
        return checkpoint
    return model_files.noting_the_others(checkpoint, folder, contents.entry)


def _read_with_shards(folder: Place, index_name: str) -> Listing:
    index, repeated_lines = _read_index(folder.child(index_name))
    weight_map: dict[str, str] = index["weight_map"]
    listed = sorted(set(weight_map.values()))
    outside = [name for name in listed if escapes_folder(name)]
    shards = read_shards(folder, [name for name in listed if name not in outside])
    present = list(shards)
    found = {tensor.key for shard in shards.values() for tensor in shard.tensors}
    if not found.issuperset(weight_map):
        shards |= _renamed_shards(folder, present, set(weight_map) - found)
    for name, shard in read_shards(folder, _unnamed_shards(list(shards))).items():
        # One whose keys the index puts elsewhere has been replaced.
        if any(tensor.key not in weight_map for tensor in shard.tensors):
            shards[name] = shard
    listing = merge(shards, weight_map)
    listing.folder = Folder(shards, index_name, index)
    for series, names in group_by_series(listed).items():
        if len(names) < series.total and len(shards) < series.total:
            listing.notes.append(
                f"The index names {len(names)} of {series.total} shards. Use --model to see "
                "whether tensors are missing."
            )
    absent_files = [name for name in listed if name not in present and name not in outside]
    _report_entries(listing, weight_map, absent_files, outside)
    if (encoding := json.detect_encoding(folder.child(index_name).open().read(0, 4))) != "utf-8":
        template = "The index is in {encoding}, so from_pretrained fails to decode it."
        hint = "`fix` writes the index as plain UTF-8."
        listing.report(Fault.SHARD_INDEX, template, hint, remedy=Remedy.REWRITE, encoding=encoding)
    if repeated_lines:
        template = "The index lists keys twice, on line {lines}."
        lines = list(repeated_lines.values())
        _report(listing, template, repeated_lines, severity=Severity.WARNING, lines=lines)
    if not isinstance(index.get("metadata"), dict):
        _report(listing, "The index has no `metadata`, so from_pretrained fails with a KeyError.")
    return listing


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
        if b"{" not in (candidate := Candidate(source)).head:
            impostor = describe_impostor(candidate).within(place.name)
            raise DamageError(replace(impostor, fault=Fault.SHARD_INDEX)) from error
        template = "{file} cannot be read: {error}."
        hint = "Correct it, or delete it and let `fix` write a new one."
        raise damage(Fault.SHARD_INDEX, template, hint, file=place.name, error=str(error)) from None
    return index, {key: line_of(text, key, 1) for key in repeated[:100]}


def _renamed_shards(folder: Place, present: list[str], wanted: set[str]) -> dict[str, Checkpoint]:
    """Find shards that the index misnames. Shards of another save must never be mixed in."""
    own_series = {series_of(name) for name in present}
    matches = []
    for series, names in group_by_series(folder.names()).items():
        if own_series <= {series}:
            shards = read_shards(folder, [name for name in names if name not in present])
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


def _report(listing: Listing, template: str, keys: Iterable[str] = (), **measured: Any) -> None:
    """Report what a new index repairs."""
    listing.report(Fault.SHARD_INDEX, template, REINDEX, keys, Remedy.REWRITE, **measured)


def _report_entries(
    listing: Listing, weight_map: dict[str, str], absent_files: list[str], outside: list[str]
) -> None:
    where = {tensor.key: tensor.shard for tensor in listing.tensors}
    explained = {key for defect in listing.defects for key in defect.keys}
    absent = [key for key in weight_map if key not in where and key not in explained]
    misplaced = [key for key, name in weight_map.items() if where.get(key, name) != name]
    unlisted = [key for key in where if key not in weight_map]
    if absent:
        if outside:
            cause = "The index points outside its folder, to {files}, which was not read"
        elif absent_files:
            cause = "The index names {files}, absent from the folder"
        else:
            cause = "The index lists tensors that no shard holds"
        template = cause + ". from_pretrained fails, or leaves these weights at random values."
        files = outside or absent_files
        listing.report(Fault.SHARD_INDEX, template, FETCH, absent, Remedy.SALVAGE, files=files)
    if misplaced:
        template = "The index puts tensors in {files}, but they are in other files."
        _report(listing, template, misplaced, files=sorted({weight_map[key] for key in misplaced}))
    if unnamed := {where[key] or "" for key in unlisted}.difference(weight_map.values()):
        template = "The index leaves out {files}, so no loader reads that."
        _report(listing, template, unlisted, files=sorted(unnamed))
    elif unlisted:
        template = "The shards hold tensors that the index does not list. Some loaders skip them."
        _report(listing, template, unlisted, severity=Severity.WARNING)


INDEXED_SHARDS = BundleKind(
    name="indexed-shards",
    find=find,
    read=read,
    entered_by=entered_by,
    may_hold=lambda name: is_index(name) or bool(series_of(name)),
)
