"""A folder with one weight file, and perhaps a config and a tokenizer."""

from collections.abc import Iterator
from dataclasses import replace

from checkpoint_doctor.bundles import model_files
from checkpoint_doctor.bundles.interface import BundleKind, Contents
from checkpoint_doctor.core.bundle import Role
from checkpoint_doctor.core.index import Checkpoint, Folder
from checkpoint_doctor.files.place import Place
from checkpoint_doctor.formats.detect import read_file
from checkpoint_doctor.formats.shard_names import is_index


def find(folder: Place, names: list[str]) -> Iterator[Contents]:
    name = model_files.chosen_entry(folder, names)
    if name is not None and not is_index(name):
        parts = {name: Role.WEIGHTS, **model_files.companions(names)}
        yield Contents(parts, name, is_sought=model_files.has_config(name, names))


def read(folder: Place, contents: Contents) -> Checkpoint:
    assert contents.entry is not None
    name = contents.entry
    shard = read_file(folder.child(name).open())
    for tensor in shard.tensors:
        tensor.shard = name
    checkpoint = replace(shard, folder=Folder({name: shard}, None, {}))
    return model_files.noting_the_others(checkpoint, folder, name)


SINGLE_FILE = BundleKind(name="single-file", find=find, read=read)
