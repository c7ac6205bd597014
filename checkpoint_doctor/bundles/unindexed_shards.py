"""Numbered shards whose index is lost."""

import re
from collections.abc import Iterator
from dataclasses import replace

from checkpoint_doctor.bundles import model_files
from checkpoint_doctor.bundles.interface import BundleKind, Contents
from checkpoint_doctor.bundles.shards import FETCH, REINDEX, merge, read_shards
from checkpoint_doctor.core.bundle import Role
from checkpoint_doctor.core.defects import Defect, Fault, Remedy
from checkpoint_doctor.core.index import Checkpoint, Folder
from checkpoint_doctor.core.listing import Listing
from checkpoint_doctor.files.place import Place
from checkpoint_doctor.formats.shard_names import (
    absent_shards,
    group_by_series,
    is_index,
    number_of,
    series_of,
)

# A block has layers of its own, unlike the members of a Sequential, whose numbers have gaps.
_BLOCK = re.compile(r"((?:\w+\.)*?(?:layers?|blocks?|h)\.)([0-9]{1,6})\.\w+\.")
_MAY_START_AT_ZERO = (
    "Some programs number shards from 0, so the names cannot show whether one more exists; "
    "--model shows if tensors are missing"
)


def find(folder: Place, names: list[str]) -> Iterator[Contents]:
    series = list(group_by_series(names).values())
    if len(series) != 1 or any(map(is_index, names)) or model_files.chosen_entry(folder, names):
        return
    parts = dict.fromkeys(series[0], Role.WEIGHTS) | model_files.companions(names)
    yield Contents(parts, is_sharded=True)


def read(folder: Place, contents: Contents) -> Checkpoint:
    ((series, names),) = group_by_series(list(contents.parts)).items()
    shards = read_shards(folder, names)
    listing = merge(shards, {})
    index_name = series.name.index_file(series.suffix)
    listing.folder = Folder(shards, index_name, {})
    template = "The shards have no {index}, so from_pretrained cannot find them."
    absent = list(absent_shards(list(shards)) if shards else names)
    layer = _lost_layer(listing, list(shards))
    measured = {"index": index_name, "absent": absent, "layer": layer}
    if absent or layer:
        template += " Also absent: {absent}." if absent else " No shard holds {layer}."
        defect = Defect(Fault.SHARD_INDEX, template, FETCH, (), Remedy.SALVAGE)
    else:
        action = f"wrote an index of the {len(shards)} shards"
        if len(shards) == series.total:
            template += f" {_MAY_START_AT_ZERO}."
            action += f". {_MAY_START_AT_ZERO}"
        defect = Defect(Fault.SHARD_INDEX, template, REINDEX, (), Remedy.REWRITE, action=action)
    listing.defects.append(replace(defect, measured=measured))
    return listing.finished()


def _lost_layer(listing: Listing, names: list[str]) -> str | None:
    """Return the first block of a stack, if it is absent and so is a shard numbered 0."""
    if 0 in map(number_of, names):
        return None
    blocks = {(found[1], found[2]) for t in listing.tensors if (found := _BLOCK.match(t.key))}
    return min((f"{stack}0" for stack, _ in blocks if (stack, "0") not in blocks), default=None)


UNINDEXED_SHARDS = BundleKind(
    name="unindexed-shards", find=find, read=read, may_hold=lambda name: bool(series_of(name))
)
