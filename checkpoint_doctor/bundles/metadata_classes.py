"""The classes that a distributed checkpoint's .metadata is made of, and damage to their names."""

from checkpoint_doctor.bundles.class_names import full_names
from checkpoint_doctor.core.defects import malformed
from checkpoint_doctor.core.torch_load import DEFAULT_GLOBALS
from checkpoint_doctor.pickles.nodes import Global, Pickle

_PACKAGE = "torch.distributed.checkpoint"
_PATHS = "Path PosixPath WindowsPath PurePosixPath PureWindowsPath"
_NAMES_BY_MODULE = {
    f"{_PACKAGE}.metadata": "Metadata MetadataIndex StorageMeta TensorProperties "
    "TensorStorageMetadata BytesStorageMetadata ChunkStorageMetadata _MEM_FORMAT_ENCODING",
    f"{_PACKAGE}.filesystem": "_StorageInfo _StoragePrefix",
    f"{_PACKAGE}._fsspec_filesystem": "_StorageInfo _StoragePrefix",
    # Megatron keeps its plans in the metadata.
    f"{_PACKAGE}.planner": "SavePlan WriteItem WriteItemType TensorWriteData",
    # Where torch 2.1 and before had these.
    "torch.distributed._shard.sharded_tensor.metadata": "TensorProperties MEM_FORMAT_ENCODING",
    "pathlib": _PATHS,
    "pathlib._local": _PATHS,
}
_OWN = full_names(_NAMES_BY_MODULE)
_OF_TORCH = {"torch.Size", "torch.serialization._get_layout"}


def other_globals(pickle: Pickle, file_name: str) -> dict[str, Global]:
    """Return what the pickle names besides the format's own classes.

    Other frameworks add classes, so an unknown one is damage only if it is nearly one of torch's.
    """
    others = {path: node for path, node in pickle.globals.items() if path not in _OWN}
    for path, node in others.items():
        meant = None if path in DEFAULT_GLOBALS else _nearest_known(path) or _misplaced(node)
        if meant is not None:
            template = "{file} is damaged: it names {found} in place of {expected}."
            raise malformed(template, file=file_name, found=path, expected=meant)
    return others


def _misplaced(node: Global) -> str | None:
    """A damaged reference to an earlier string puts some other text in a module's place."""
    if "." in node.module and node.module not in _NAMES_BY_MODULE:
        return None
    paths = (f"{module}.{node.name}" for module in _NAMES_BY_MODULE if "torch" in module)
    return next((path for path in paths if path in _OWN), None)


def _nearest_known(path: str) -> str | None:
    """A pickle states a name's length, so damage that leaves it readable keeps that length."""
    encoded = path.encode(errors="replace")
    changes = {
        known: sum(a != b for a, b in zip(encoded, known.encode(), strict=True))
        for known in sorted(_OWN | _OF_TORCH)
        if len(known) == len(encoded)
    }
    nearest = min(changes, key=changes.__getitem__, default=None)
    return nearest if nearest and 3 * changes[nearest] <= len(nearest) else None
