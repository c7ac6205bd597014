"""Writes cures as a unified diff, which `git apply` takes in the working folder."""

import difflib
import io
import os
import shlex
from collections.abc import Iterable
from itertools import chain
from pathlib import Path

from checkpoint_doctor.core.text import count_text, list_text
from checkpoint_doctor.files.side_output import SideOutput
from checkpoint_doctor.patching.cures import SourceFix
from checkpoint_doctor.patching.edits import is_editable
from checkpoint_doctor.project.syntax import read_source


def patch_file(path: str | os.PathLike[str]) -> SideOutput:
    return SideOutput.checked("--patch", os.fspath(path), "a diff", b"--- a/")


def write_patch(output: SideOutput, cures: Iterable[SourceFix]) -> list[str]:
    """Return the notes that say what was written, and what could not be."""
    # LibCST takes a third of a second to import.
    from checkpoint_doctor.patching.rewriting import rewrite

    by_file: dict[str, list[SourceFix]] = {}
    for cure in dict.fromkeys(cures):
        by_file.setdefault(os.path.realpath(cure.at.path), []).append(cure)
    parts, changed, by_hand = [], [], []
    for path, fixes in by_file.items():
        name = _name_in_diff(path)
        source = read_source(path) if name and os.path.isfile(path) else None
        edits = {cure: list(cure.change(source, cure.at.line)) for cure in fixes} if source else {}
        old = Path(path).read_bytes() if any(edits.values()) else b""
        new = rewrite(old, chain(*edits.values())) if old else None
        by_hand += [str(cure.at) for cure in fixes if not (new and edits[cure])]
        if new and name:
            parts.append(diff_of(name, old, new))
            changed.append(name)
    output.write(b"".join(parts))
    notes = [
        f"Wrote changes to {count_text(len(changed), 'source file')} ({list_text(changed)}). Apply "
        f"them with `git apply {shlex.quote(output.path)}`."
        if changed
        else f"{output.path} is empty: there is no change to the source to propose."
    ]
    if by_hand:
        notes.append(
            f"The patch leaves {list_text(dict.fromkeys(by_hand))} to you: it changes only files "
            "of your own below the working folder, and only where the change is certain."
        )
    return notes


def _name_in_diff(path: str) -> str | None:
    if not is_editable(path) or not path.isprintable():
        return None
    return Path(path).relative_to(os.path.realpath(os.getcwd())).as_posix()


def diff_of(name: str, old: bytes | None, new: bytes | None) -> bytes:
    """None stands for a file that is not there."""
    # Git ends a line only at a line feed, and a name with a space at a tab.
    label = os.fsencode(f"{name}\t" if " " in name else name)
    texts = [io.BytesIO(data or b"").readlines() for data in (old, new)]
    first = b"/dev/null" if old is None else b"a/" + label
    second = b"/dev/null" if new is None else b"b/" + label
    lines = difflib.diff_bytes(difflib.unified_diff, texts[0], texts[1], first, second)
    unended = b"\n\\ No newline at end of file\n"
    return b"".join(line if line.endswith(b"\n") else line + unended for line in lines)
