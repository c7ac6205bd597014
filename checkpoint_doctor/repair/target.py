"""What kind of output the input, the output's name and the flags imply."""

import os
from dataclasses import dataclass

from checkpoint_doctor.core.index import Checkpoint
from checkpoint_doctor.formats.naming import WEIGHT_SUFFIXES, format_named_by, suffix_misleads
from checkpoint_doctor.formats.registry import FORMATS
from checkpoint_doctor.repair.convert import default_format
from checkpoint_doctor.repair.request import Request


@dataclass(frozen=True, slots=True, kw_only=True)
class Target:
    format: str
    # Its name, since rules look at the suffix. Empty if it has none.
    path: str = ""
    is_folder: bool = False
    # Shards, and a merge of shards, hold a flat state dict, whatever their format could hold.
    flat: bool = False
    # What happens to the shards, in the past tense, if they change.
    regrouping: str = ""


def target_for(source: Checkpoint, out: str | None, request: Request) -> Target:
    """`out` is None where the output takes the input's place."""
    folder, splits = source.folder, request.shard_bytes is not None
    path = named = source.path if out is None else out
    keeps_name = out is None
    if folder is not None and folder.shards and not format_named_by(path):
        named, keeps_name = next(iter(folder.shards)), True
    implied = default_format(
        FORMATS[source.format], named, extract=request.extracts, in_place=keeps_name
    )
    saved = request.recipe and request.recipe.format
    if saved and not suffix_misleads(path, saved):
        implied = saved
    names_a_file = path.lower().endswith((*WEIGHT_SUFFIXES, ".dat")) and not os.path.isdir(path)
    is_folder = splits or (folder is not None and (out is None or not names_a_file))
    if folder is not None and folder.components and is_folder:
        regrouping = "split into shards" if splits else ""
        return Target(
            format=request.to or source.format, path=path, is_folder=True, regrouping=regrouping
        )
    has_index = folder is not None and folder.index_name is not None
    merges = "merged the shards into one file" if has_index and not is_folder else ""
    chosen = FORMATS[request.to or implied]
    is_optimizer = any(not optimizer.path for optimizer in source.optimizers)
    return Target(
        format=(chosen.for_optimizers if is_optimizer else None) or chosen.name,
        path=path,
        is_folder=is_folder,
        flat=has_index or splits,
        regrouping="split into shards" if splits else merges,
    )
