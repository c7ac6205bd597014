"""Finds the files whose verdict a commit may alter, for a commit hook."""

import os
import subprocess
from functools import cache

from checkpoint_doctor.config.settings import Config
from checkpoint_doctor.core.errors import DoctorError
from checkpoint_doctor.formats.naming import WEIGHT_SUFFIXES
from checkpoint_doctor.model.spec import SpecKind, parse_spec


def affected_by(paths: list[str], config: Config) -> list[str]:
    """`paths` are those that pre-commit gives, which leave out what was deleted."""
    first, last = (os.environ.get(f"PRE_COMMIT_{end}_REF") for end in ("FROM", "TO"))
    commits = f"{first}...{last}" if first and last else "--cached"
    deleted = _git("diff", "--name-only", "--relative", "--no-renames", "--diff-filter=D", commits)
    changed = {os.path.abspath(path) for path in (*paths, *deleted)}
    emptied = {_nearest_folder(path) for path in deleted}

    @cache
    def has_changed(model: str | None, is_run: bool) -> bool:
        if not is_run and model is not None and parse_spec(model).kind is SpecKind.MANIFEST:
            return os.path.abspath(model) in changed
        # Code may import or read any file.
        is_code = is_run or model is not None
        return is_code and not all(path.endswith(WEIGHT_SUFFIXES) for path in changed)

    def is_affected(path: str) -> bool:
        settings = {**config.settings_for(path), **config.flags}
        return has_changed(settings.get("model"), "reference" in settings or "metric" in settings)

    tracked = [
        path
        for path in _git("ls-files")
        if config.path in changed or os.path.dirname(path) in emptied or is_affected(path)
    ]
    return [path for path in dict.fromkeys([*paths, *tracked]) if os.path.isfile(path)]


def _nearest_folder(path: str) -> str:
    """A pipeline may have lost a component's whole folder."""
    folder = os.path.dirname(path)
    return folder if not folder or os.path.isdir(folder) else _nearest_folder(folder)


def _git(command: str, *words: str) -> list[str]:
    try:
        done = subprocess.run(["git", command, "-z", *words], capture_output=True, check=True)
    except (OSError, subprocess.CalledProcessError) as error:
        raise DoctorError(
            f"--changed needs git, and `git {command}` failed here. Run it inside a repository, "
            "or leave it out."
        ) from error
    return [os.fsdecode(path) for path in done.stdout.split(b"\0") if path]
