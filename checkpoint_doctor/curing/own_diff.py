"""Reads the person's own diff into changes, with `git apply` in a scratch folder."""

import os
import shutil
import subprocess
import tempfile
from pathlib import Path

from checkpoint_doctor.core.errors import DoctorError
from checkpoint_doctor.patching.edits import is_editable
from checkpoint_doctor.trials.changes import SetFile


def changes_in(path: str) -> tuple[SetFile, ...]:
    if not os.path.isfile(path):
        raise DoctorError(f"--try {path}: there is no such file. Write one with `git diff`.")
    with tempfile.TemporaryDirectory(prefix="ckpt-doctor-") as scratch:

        def git_apply(*options: str) -> bytes:
            words = [
                "git",
                "apply",
                "--recount",
                "--ignore-whitespace",
                *options,
                os.path.abspath(path),
            ]
            # Within a repository, git would take the paths from its root.
            environment = os.environ | {"GIT_CEILING_DIRECTORIES": os.path.dirname(scratch)}
            try:
                done = subprocess.run(
                    words, cwd=scratch, env=environment, capture_output=True, check=False
                )
            except FileNotFoundError:
                raise DoctorError("--try needs git, to apply the diff. Install it.") from None
            if done.returncode:
                cause = done.stderr.decode(errors="replace").strip().rpartition("error: ")[2]
                raise DoctorError(
                    f"--try {path}: {cause}. Give a unified diff in UTF-8 that is not applied yet, "
                    "as `git diff --relative` writes it in this folder."
                )
            return done.stdout

        rows = git_apply("--numstat", "-z").split(b"\0")
        names = [os.fsdecode(row.rpartition(b"\t")[2]) for row in rows if row.rpartition(b"\t")[2]]
        for name in names:
            if not is_editable(name):
                raise DoctorError(f"--try {path} changes {name}, which is not below this folder.")
            if os.path.isfile(name):
                Path(scratch, name).parent.mkdir(parents=True, exist_ok=True)
                shutil.copyfile(name, Path(scratch, name))
        git_apply()
        files = {name: Path(scratch, name) for name in names}
        return tuple(
            SetFile(n, file.read_bytes() if file.exists() else None) for n, file in files.items()
        )
