"""A model folder whose config names weights that from_pretrained cannot open."""

from collections.abc import Iterator

from checkpoint_doctor.bundles.interface import BundleKind, Contents
from checkpoint_doctor.bundles.model_files import companions, configured_entry
from checkpoint_doctor.core.defects import DamageError, Fault, damage
from checkpoint_doctor.core.index import Checkpoint
from checkpoint_doctor.core.text import shorten
from checkpoint_doctor.files.place import Place, escapes_folder

_ACCEPTED_ENDINGS = (".safetensors", ".safetensors.index.json")


def _problem(folder: Place, names: list[str]) -> DamageError | None:
    name = configured_entry(folder, names)
    if name is None:
        return None
    if not name.endswith(_ACCEPTED_ENDINGS) and name != "adapter_model.bin":
        cause = "is not a safetensors file or an index of such"
    elif escapes_folder(name):
        cause = "is outside the folder"
    elif not folder.child(name).is_present():
        cause = "is absent"
    else:
        return None
    template = (
        "`transformers_weights` in config.json names {file}, which " + cause + ". from_pretrained "
        "fails, and tries no other file."
    )
    hint = "Correct or remove that entry, or restore the file."
    return damage(Fault.SHARD_INDEX, template, hint, file=shorten(name, 200))


def find(folder: Place, names: list[str]) -> Iterator[Contents]:
    if _problem(folder, names):
        yield Contents(companions(names))


def read(folder: Place, _: Contents) -> Checkpoint:
    problem = _problem(folder, folder.names())
    assert problem is not None
    raise problem


MISNAMED_WEIGHTS = BundleKind(name="misnamed-weights", find=find, read=read)
