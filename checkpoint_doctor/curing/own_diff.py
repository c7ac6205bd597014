"""Reads the person's own diff into changes, with `git apply` in a scratch folder."""

import os
import re
import shutil
import subprocess
import tempfile
from pathlib import Path

from checkpoint_doctor.core.errors import DoctorError
from checkpoint_doctor.patching.edits import is_editable
from checkpoint_doctor.trials.changes import SetFile

# Hunks that were typed have wrong counts. To count anew, git needs a `diff` line before each file.
_END_OF_A_FILE = re.compile(rb"(?m)^[ +\\-].*\n(?=--- .*\n\+\+\+ .*\n@@ )")


def changes_in(path: str) -> tuple[SetFile, ...]:
    if not os.path.isfile(path):
        raise DoctorError(f"--try {path}: there is no such file. Write one with `git diff`.")
    diff = _END_OF_A_FILE.sub(rb"\g<0>diff -u\n", Path(path).read_bytes())
    while diff and not diff.rpartition(b"\n")[2].strip():
        diff = diff.rpartition(b"\n")[0]
    if not diff:
        raise DoctorError(
            f"--try {path}: it is empty. To have other options judged, put them in the command "
            "and leave out --try."
        )
    with tempfile.TemporaryDirectory(prefix="ckpt-doctor-") as scratch:
        rows = _git_apply(path, diff, scratch, "--numstat", "-z").split(b"\0")
        names = [os.fsdecode(row.rpartition(b"\t")[2]) for row in rows if row.rpartition(b"\t")[2]]
        for name in names:
            if not is_editable(name):
                raise DoctorError(f"--try {path} changes {name}, which is not below this folder.")
            if os.path.isfile(name):
                Path(scratch, name).parent.mkdir(parents=True, exist_ok=True)
                shutil.copyfile(name, Path(scratch, name))
        _git_apply(path, diff, scratch)
        files = {name: Path(scratch, name) for name in names}
        return tuple(
            SetFile(n, file.read_bytes() if file.exists() else None) for n, file in files.items()
        )


def _git_apply(path: str, diff: bytes, folder: str, *options: str) -> bytes:
    words = ["git", "apply", "--recount", "--ignore-whitespace", "--unidiff-zero", *options]
    # Within a repository, git would take the paths from its root.
    environment = os.environ | {"GIT_CEILING_DIRECTORIES": os.path.dirname(folder)}
    try:
        done = subprocess.run(
            words, input=diff + b"\n", cwd=folder, env=environment, capture_output=True, check=False
        )
    except FileNotFoundError:
        raise DoctorError("--try needs git, to apply the diff. Install it.") from None
    if done.returncode:
        cause = done.stderr.decode(errors="replace").strip().rpartition("error: ")[2]
        raise DoctorError(
            f"--try {path}: {cause.partition(' (allow with')[0]}. Give a unified diff in UTF-8 "
            "that is not applied yet, as `git diff --relative` writes it in this folder."
        )
    return done.stdout
