"""The project's code at earlier commits, laid beside the person's tree and never over it."""

import os
import subprocess
from collections.abc import Iterator
from contextlib import suppress

from checkpoint_doctor.patching.edits import is_editable
from checkpoint_doctor.suspects.interface import Basis, Evidence, Proposal, Suspect
from checkpoint_doctor.trials.changes import AddFile, SetArgument, free_name

_MOST_COMMITS = 12


def _git(*words: str) -> bytes:
    command = ["git", "-c", "safe.directory=*", "-c", "core.fsmonitor=", *words]
    return subprocess.run(command, capture_output=True, check=True, timeout=60).stdout


def _write(commit: str, folder: str) -> None:
    """Only the source is taken. The program still finds its data from the working folder."""
    for name in _git("ls-tree", "-rz", "--name-only", commit).split(b"\0"):
        if name.endswith((b".py", b".yaml", b".yml", b".json")) and b".." not in name.split(b"/"):
            path = os.path.join(folder, os.fsdecode(name))
            os.makedirs(os.path.dirname(path), exist_ok=True)
            with open(path, "wb") as file:
                file.write(_git("cat-file", "blob", f"{commit}:./{os.fsdecode(name)}"))


def propose(evidence: Evidence) -> Iterator[Proposal]:
    script = next((w for w in evidence.command[1:] if w.endswith(".py") and is_editable(w)), None)
    lines = (at for misfit in evidence.misfits for stack in misfit.built for at in stack)
    building = sorted({at.path for at in lines if is_editable(at.path)})
    if script is None or not building:
        return
    with suppress(OSError, subprocess.SubprocessError):
        changed = _git("log", f"-{_MOST_COMMITS}", "--format=%p", "--", *building).decode()
        # The last commit before each change of the model, and the latest, if the tree has edits.
        commits = [line.split()[0] for line in changed.splitlines() if line]
        if _git("diff", "--name-only", "HEAD", "--", *building):
            commits.insert(0, _git("rev-parse", "--short", "HEAD").decode().strip())
        for commit in commits:
            folder = free_name(f"code-at-{commit}")
            if not os.path.exists(os.path.join(evidence.staging, commit)):
                _write(commit, os.path.join(evidence.staging, commit))
            added = AddFile(
                folder, os.path.join(evidence.staging, commit), f"the code of commit {commit}"
            )
            moved = SetArgument((script,), (os.path.join(folder, os.path.relpath(script)),))
            yield Proposal((added, moved), Basis.HISTORY, f"commit {commit}")


SUSPECT = Suspect("history", propose)
