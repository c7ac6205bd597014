"""What a trainer adds to a folder of weights, and its folders that hold no usual weights.

A training checkpoint is not a kind of its own: a model or an adapter stays what it is, and keeps
its rules, with more parts.
"""

import re
from collections.abc import Iterator
from dataclasses import replace

from checkpoint_doctor.bundles import distributed
from checkpoint_doctor.bundles.interface import BundleKind, Contents
from checkpoint_doctor.bundles.model_files import companions, entry_points
from checkpoint_doctor.bundles.side_files import side_file, writers_of
from checkpoint_doctor.core.bundle import Role
from checkpoint_doctor.core.index import Checkpoint
from checkpoint_doctor.files.place import Place
from checkpoint_doctor.formats.registry import UNKNOWN
from checkpoint_doctor.formats.shard_names import group_by_series

# The Trainer's name for a save, and Accelerate's.
NUMBERED_SAVE = re.compile(r"checkpoint[-_]\d+")
# Under DeepSpeed and sharded FSDP, the optimizer's state is a folder.
_OPTIMIZER_FOLDER = re.compile(r"global_step\d+|pytorch_model|optimizer_\d+")
_FURTHER_MODEL = re.compile(r"model_\d+\.safetensors|pytorch_model_\d+\.bin")
_FSDP_FOLDER, _FSDP_FILE = "pytorch_model_fsdp_0", "pytorch_model_fsdp.bin"
_ADAPTER_FILES = {"adapter_model.safetensors", "adapter_model.bin"}
# The kind of a file of weights, together with the optimizers that lie beside it.
LOOSE_FILES = "loose-files"


def state_among(folder: Place, names: list[str]) -> dict[str, Role]:
    """Return the parts that resuming needs besides the weights."""
    state = {name: entry.role for name in names if (entry := side_file(name))}
    if not writers_of(list(state)):
        return state
    for name in names:
        if _FURTHER_MODEL.fullmatch(name):
            state[name] = Role.FURTHER_MODEL
        elif _OPTIMIZER_FOLDER.fullmatch(name) and folder.child(name).is_folder():
            state[name] = Role.OPTIMIZER
    # Under FSDP the Trainer saves the weights twice, and resumes from this copy.
    copies = [name for name in (_FSDP_FILE, _FSDP_FOLDER) if name in names]
    if _holds_weights([name for name in names if name not in state and name not in copies]):
        state |= dict.fromkeys(copies, Role.TRAINER_STATE)
    adapters = _named_adapters(folder, names) if _is_a_save(folder) else ()
    return state | dict.fromkeys(adapters, Role.FURTHER_MODEL)


def _is_a_save(folder: Place) -> bool:
    """A run's own folder has the training arguments too, and any number of models below it."""
    names = folder.names()
    return bool(writers_of(names)) and (
        "optimizer.pt" in names or bool(NUMBERED_SAVE.fullmatch(folder.name))
    )


def _named_adapters(folder: Place, names: list[str]) -> list[str]:
    """PEFT saves each adapter but `default` in a folder of its name."""
    return [
        name
        for name in names
        if not NUMBERED_SAVE.fullmatch(name)
        and (inner := folder.child(name)).is_folder()
        and any(inner.child(file).is_present() for file in _ADAPTER_FILES)
    ]


def with_state(contents: Contents, state: dict[str, Role]) -> Contents:
    # The bundle's own reader may have claimed one of the folders, file by file.
    claimed = {name.partition("/")[0] for name in contents.parts}
    state = {name: role for name, role in state.items() if name not in claimed}
    is_a_save = Role.OPTIMIZER in state.values() or Role.PROGRESS in state.values()
    is_sought = contents.is_sought or (is_a_save and bool(contents.entry))
    return replace(contents, parts={**state, **contents.parts}, is_sought=is_sought)


def _holds_weights(names: list[str]) -> bool:
    return bool(entry_points(names) or group_by_series(names))


def find_sharded(folder: Place, names: list[str]) -> Iterator[Contents]:
    if _FSDP_FOLDER in names and not _holds_weights(names):
        inner = folder.child(_FSDP_FOLDER)
        for contents in distributed.find(inner, inner.names()) if inner.is_folder() else ():
            yield Contents({f"{_FSDP_FOLDER}/{n}": role for n, role in contents.parts.items()})


def read_sharded(folder: Place, _: Contents) -> Checkpoint:
    inner = folder.child(_FSDP_FOLDER)
    return distributed.read(inner, next(distributed.find(inner, inner.names())))


def find_named_adapters(folder: Place, names: list[str]) -> Iterator[Contents]:
    if not _holds_weights(names) and _is_a_save(folder) and _named_adapters(folder, names):
        yield Contents({})


def find_without_weights(folder: Place, names: list[str]) -> Iterator[Contents]:
    """Repositories often leave the weights out on purpose, so only `--resume` seeks these."""
    if _holds_weights(names) or any(folder.child(name).is_folder() for name in names):
        return
    if NUMBERED_SAVE.fullmatch(folder.name) or writers_of(folder.names()):
        yield Contents(companions(names), is_sought=False)


def read_without_weights(folder: Place, _: Contents) -> Checkpoint:
    return Checkpoint(UNKNOWN.name)


SHARDED_SAVE = BundleKind(name="sharded-save", find=find_sharded, read=read_sharded)
NAMED_ADAPTERS = BundleKind(
    name="named-adapters", find=find_named_adapters, read=read_without_weights
)
WITHOUT_WEIGHTS = BundleKind(
    name="without-weights", find=find_without_weights, read=read_without_weights
)
