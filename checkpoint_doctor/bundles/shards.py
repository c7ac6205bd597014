"""Reads several weight files as one checkpoint."""

from dataclasses import replace

from checkpoint_doctor.core.defects import Fault, Remedy
from checkpoint_doctor.core.index import Checkpoint, Group, Tensor
from checkpoint_doctor.core.listing import Listing
from checkpoint_doctor.files.place import Place
from checkpoint_doctor.formats.detect import read_file
from checkpoint_doctor.formats.naming import suffix_misleads
from checkpoint_doctor.formats.registry import UNKNOWN

REINDEX = "`fix` writes an index that agrees with the shards."
FETCH = "Download the folder again. Failing that, `fix --salvage` writes what is there."


def read_shards(folder: Place, names: list[str]) -> dict[str, Checkpoint]:
    places = {name: folder.child(name) for name in names}
    return {name: read_file(place.open()) for name, place in places.items() if place.is_present()}


def merge(shards: dict[str, Checkpoint], weight_map: dict[str, str]) -> Listing:
    rightly_named_first = sorted(shards, key=lambda n: suffix_misleads(n, shards[n].format))
    formats = [shards[n].format for n in rightly_named_first if shards[n].format != UNKNOWN.name]
    merged = Listing(formats[0] if formats else UNKNOWN.name, groups={"": Group("")})
    chosen: dict[str, Tensor] = {}
    for name, shard in shards.items():
        _absorb(merged, name, shard, weight_map)
        for tensor in shard.tensors:
            tensor.shard = name
            if tensor.key not in chosen or weight_map.get(tensor.key) == name:
                chosen[tensor.key] = tensor
    merged.tensors = list(chosen.values())
    merged.shadowed = [
        t for shard in shards.values() for t in shard.tensors if chosen[t.key] is not t
    ]
    if duplicated := dict.fromkeys(tensor.key for tensor in merged.shadowed):
        template = "Keys are in several shards, and from_pretrained takes whichever it reads last."
        hint = "`fix` keeps one copy if they are equal; with --unsafe, the one in the index."
        merged.report(Fault.SHARD_INDEX, template, hint, duplicated, Remedy.REWRITE)
    return merged


def _absorb(merged: Listing, name: str, shard: Checkpoint, weight_map: dict[str, str]) -> None:
    merged.size_bytes += shard.size_bytes
    merged.storages += shard.storages
    merged.metadata |= shard.metadata
    merged.extras |= shard.extras
    merged.neighbours += shard.neighbours
    merged.placeholders |= shard.placeholders
    merged.notes += [note for note in shard.notes if note not in merged.notes]
    for path, group in shard.groups.items():
        joint = merged.groups.setdefault(path, Group(path, group.kind))
        joint.others |= group.others
        if group.modules is not None:
            joint.modules = (joint.modules or {}) | group.modules
    merged.add_pickle(shard.pickle)
    for defect in (defect.within(name) for defect in shard.defects):
        if defect.remedy is Remedy.NONE and not shard.tensors:
            # The index says what an unreadable shard held, and the other shards can be saved.
            lost = tuple(key for key, owner in weight_map.items() if owner == name)
            merged.defects.append(replace(defect, keys=lost, remedy=Remedy.SALVAGE))
        else:
            merged.defects.append(defect)
