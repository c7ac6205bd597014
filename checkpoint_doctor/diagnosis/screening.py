"""Decides, with the inert reader, whether a program may be handed a pickle."""

from collections.abc import Collection
from typing import NamedTuple

from checkpoint_doctor.bundles.opening import open_checkpoint
from checkpoint_doctor.core.errors import DoctorError
from checkpoint_doctor.core.keys import matches
from checkpoint_doctor.core.torch_load import DEFAULT_GLOBALS
from checkpoint_doctor.files.locate import locate_existing
from checkpoint_doctor.rules.loading.pickle_globals import acts_on_the_system

# These only hold data.
_HARMLESS = (
    "argparse.Namespace",
    "types.SimpleNamespace",
    "easydict.EasyDict",
    *(f"collections.{name}" for name in ("defaultdict", "deque", "Counter")),
    *(f"builtins.{name}" for name in ("set", "frozenset", "list", "dict", "int", "slice", "range")),
    *(f"datetime.{name}" for name in ("date", "datetime", "timedelta")),
    *(
        f"numpy.{core}.multiarray.{name}"
        for core in ("core", "_core")
        for name in ("scalar", "_reconstruct")
    ),
    *("numpy.dtype", "numpy.ndarray", "pathlib.PosixPath", "typing.Any"),
    *("omegaconf.dictconfig.DictConfig", "omegaconf.listconfig.ListConfig"),
    *("omegaconf.base.ContainerMetadata", "omegaconf.base.Metadata", "omegaconf.nodes.AnyNode"),
)


class Screen(NamedTuple):
    # The files that the person's own command unpickles.
    trusted: frozenset[str]
    # What those name, and the bare names of the project's own layers.
    names: frozenset[str]


def globals_in(path: str) -> tuple[str, ...] | None:
    """Return None where damage may hide some."""
    try:
        with locate_existing(path) as place:
            checkpoint = open_checkpoint(place)
    except DoctorError:
        return None
    if checkpoint.pickle is None:
        return None if checkpoint.defects else ()
    return checkpoint.pickle.globals


def is_harmless(path: str, names: Collection[str]) -> bool:
    used = globals_in(path)
    return used is not None and all(_is_harmless(name, names) for name in used)


def _is_harmless(name: str, names: Collection[str]) -> bool:
    module, _, leaf = name.rpartition(".")
    # A dotted name can walk from a module to whatever that has imported.
    is_torchs_layer = module.startswith("torch.nn.modules.") and module.count(".") == 3
    is_known = name in DEFAULT_GLOBALS or matches(_HARMLESS, name) or name in names or leaf in names
    return (is_known or (is_torchs_layer and leaf[:1].isupper())) and (
        name in DEFAULT_GLOBALS or not acts_on_the_system(name)
    )
