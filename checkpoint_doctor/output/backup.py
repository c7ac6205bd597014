"""`--backup`: a copy of the input that appears whole, and that no later save can reach."""

import os
import shutil
from functools import partial
from itertools import count

from checkpoint_doctor.files import atomic
from checkpoint_doctor.files.stamps import stamp_of, survey


def back_up(path: str, successor: str) -> str:
    """Keep `path`, which `successor` is about to replace. Return the name that it is kept under."""
    names = (f"{path}.bak{number or ''}" for number in count())
    backup = next(name for name in names if not os.path.lexists(name))
    with atomic.staging_path(backup) as staged:
        if os.path.isdir(path):
            os.mkdir(staged, 0o700)
            atomic.fill_folder(path, staged, lambda _: False, partial(_keep, _files_in(successor)))
            atomic.copy_folder_permissions(path, staged)
        else:
            atomic.link_or_copy(path, staged)
        atomic.publish(staged, backup, replace=False)
    return backup


def _files_in(folder: str) -> set[tuple[int, int]]:
    paths = (os.path.join(folder, name) for name in survey(folder))
    return {stamp_of(os.stat(path)).identity for path in filter(os.path.isfile, paths)}


def _keep(live: set[tuple[int, int]], old: str, new: str) -> None:
    """torch.save writes through any link, so a file that the new folder still uses is copied."""
    if stamp_of(os.stat(old)).identity in live:
        atomic.durable_copy(old, new)
        shutil.copystat(old, new)
    else:
        atomic.link_or_copy(old, new)
