"""The line of Python after which a default `torch.load` opens a file, where there is one."""

import re

from checkpoint_doctor.core.index import Checkpoint
from checkpoint_doctor.core.keys import matches
from checkpoint_doctor.core.torch_load import DEFAULT_GLOBALS
from checkpoint_doctor.formats.pickled.safe_load import needs_of
from checkpoint_doctor.pickles.nodes import Global, Pickle
from checkpoint_doctor.rules.loading.pickle_globals import acts_on_the_system, why_unavailable

_MOST_NAMES = 60
_DOTTED_NAME = re.compile(r"[A-Za-z_]\w*(\.[A-Za-z_]\w*)+", re.A)
_DTYPE_CODE = re.compile(r"[biufc][0-9]{1,2}|([OSUVMm])[0-9]{1,9}")
# torch translates the names of these Python 2 modules as Python does, and few others.
_RENAMED_BY_TORCH = ("__builtin__", "copy_reg")
# Whoever may call these can reach anything, which is an unsafe load by another name.
_REACHING = ("builtins.getattr", "builtins.setattr", "operator.*", "_operator.*", "dill.*")


def allowing_line(checkpoint: Checkpoint) -> str | None:
    parts = checkpoint.folder.shards.values() if checkpoint.folder else [checkpoint]
    names: dict[str, Global] = {}
    codes: dict[str, None] = {}
    for part in parts:
        pickle = part.document
        if not isinstance(pickle, Pickle):
            return None
        needs = needs_of(pickle.root, pickle.effects)
        if needs.refused or (part.pickle and part.pickle.obstacles):
            return None
        names |= {
            path: node for path, node in pickle.globals.items() if path not in DEFAULT_GLOBALS
        }
        codes |= needs.dtypes
    dtypes = [found for code in codes if (found := _DTYPE_CODE.fullmatch(code))]
    if len(dtypes) < len(codes) or not 0 < len(names) <= _MOST_NAMES:
        return None
    if not all(map(_can_be_allowed, names.values())):
        return None
    # torch looks up the name in the file, which a class that has moved since does not bear.
    allowed = f"[(pkgutil.resolve_name(n), n) for n in {list(names)}]"
    if not dtypes:
        return f"import pkgutil, torch; torch.serialization.add_safe_globals({allowed})"
    letters = list(dict.fromkeys(found[1] or found[0] for found in dtypes))
    allowed += f" + [type(numpy.dtype(c)) for c in {letters}]"
    return f"import numpy, pkgutil, torch; torch.serialization.add_safe_globals({allowed})"


def _can_be_allowed(node: Global) -> bool:
    path = node.path
    is_spelt_so = path == f"{node.module}.{node.name}" or node.module in _RENAMED_BY_TORCH
    is_risky = acts_on_the_system(path) or matches(_REACHING, path)
    is_a_name = _DOTTED_NAME.fullmatch(path) is not None
    return is_spelt_so and is_a_name and not is_risky and why_unavailable(path) is None
