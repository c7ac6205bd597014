"""Makes a cure's changes in the person's folder. Nothing is overwritten without a copy."""

import os
import shutil
from collections.abc import Iterator
from pathlib import Path

from checkpoint_doctor.core.errors import DoctorError
from checkpoint_doctor.files import atomic
from checkpoint_doctor.patching.diff import diff_of
from checkpoint_doctor.trials.changes import Setting, contents_of, free_name


def diff_for(setting: Setting) -> bytes:
    texts = setting.texts.items()
    return b"".join(diff_of(Path(path).as_posix(), contents_of(path), new) for path, new in texts)


def apply(setting: Setting) -> Iterator[str]:
    """Yield what was done."""
    edited = [path for path in setting.texts if contents_of(path) != setting.originals[path]]
    taken = [path for path in (*setting.added, *setting.moved.values()) if os.path.lexists(path)]
    if edited or taken:
        raise DoctorError(
            f"{(edited + taken)[0]} has changed since the search began, so nothing was applied. "
            "Run the command again."
        )
    for path, staged in setting.added.items():
        with atomic.staging_path(os.path.abspath(path)) as temporary:
            (shutil.copytree if os.path.isdir(staged) else shutil.copyfile)(staged, temporary)
            atomic.publish(temporary, os.path.abspath(path), replace=False)
        yield f"Made {path}."
    for path, data in setting.texts.items():
        yield _edit(path, data)
    for path, target in setting.moved.items():
        os.makedirs(os.path.dirname(target), exist_ok=True)
        os.rename(path, target)
        yield f"Moved {path} to {target}."


def _edit(path: str, data: bytes | None) -> str:
    real, kept = os.path.realpath(path), None
    if os.path.exists(real):
        shutil.copy2(real, kept := free_name(f"{path}.orig"))
    if data is None:
        os.unlink(path)
        return f"Removed {path}. It is kept as {kept}."
    os.makedirs(os.path.dirname(real), exist_ok=True)
    with atomic.staging_path(real) as temporary:
        Path(temporary).write_bytes(data)
        if kept:
            shutil.copymode(kept, temporary)
        atomic.publish(temporary, real, replace=True)
    return f"Edited {path}. The old one is {kept}." if kept else f"Made {path}."
