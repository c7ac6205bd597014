"""The changes that a cure is made of, as plain data, and what a set of them comes to."""

import os
import shlex
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from itertools import chain, count
from pathlib import Path

from checkpoint_doctor.patching.edits import Edit, is_editable


@dataclass(frozen=True, slots=True)
class SetArgument:
    """Puts `new` in place of the words `old` of the command, or after its last word."""

    old: tuple[str, ...]
    new: tuple[str, ...]


@dataclass(frozen=True, slots=True)
class Patch:
    """Edits to Python source. `summary` says what they do, as in `call eval()`."""

    edits: tuple[Edit, ...]
    summary: str


@dataclass(frozen=True, slots=True)
class SetText:
    """Replaces a piece of one line of a config file or a script."""

    path: str
    line: int
    column: int
    old: str
    new: str


@dataclass(frozen=True, slots=True)
class SetFile:
    """Gives a text file the contents that the person's own diff makes. None removes it."""

    path: str
    data: bytes | None


@dataclass(frozen=True, slots=True)
class AddFile:
    """A new file or folder, which waits at `staged`: a repaired checkpoint, or older code."""

    path: str
    staged: str
    summary: str
    # The checkpoint that it takes the place of.
    source: str | None = None


@dataclass(frozen=True, slots=True)
class MoveAside:
    """Moves checkpoints into another folder, so that a program that picks one picks another."""

    paths: tuple[str, ...]
    folder: str


Alteration = SetArgument | Patch | SetText | SetFile | AddFile | MoveAside


@dataclass(slots=True)
class Setting:
    """A command, and how its folder differs from the person's. Paths are relative to that."""

    command: list[str]
    texts: dict[str, bytes | None] = field(default_factory=dict)
    added: dict[str, str] = field(default_factory=dict)
    moved: dict[str, str] = field(default_factory=dict)
    # What each of `texts` held before.
    originals: dict[str, bytes | None] = field(default_factory=dict)

    def key(self) -> object:
        """The same for all ways to the same result."""
        parts = (self.texts, self.added, self.moved)
        return tuple(self.command), *(frozenset(part.items()) for part in parts)


class ChangeError(Exception):
    """The changes cannot be made, or not together."""


def setting_of(command: Sequence[str], rounds: Iterable[Iterable[Alteration]]) -> Setting:
    """Each round of changes was worked out on what the rounds before it made."""
    setting = Setting(list(command))
    for changes in map(list, rounds):
        edits = [edit for change in changes if isinstance(change, Patch) for edit in change.edits]
        for path in dict.fromkeys(edit.path for edit in edits):
            _patch(setting, path, [edit for edit in edits if edit.path == path])
        for change in changes:
            match change:
                case SetArgument():
                    setting.command = reworded(setting.command, change)
                case SetText():
                    _set_text(setting, change)
                case SetFile():
                    setting.texts[change.path] = change.data
                case AddFile():
                    setting.added[change.path] = change.staged
                case MoveAside():
                    names = map(os.path.basename, change.paths)
                    targets = (os.path.join(change.folder, name) for name in names)
                    setting.moved |= zip(change.paths, targets, strict=True)
    setting.originals = {path: contents_of(path) for path in setting.texts}
    return setting


def reworded(command: list[str], change: SetArgument) -> list[str]:
    if not change.old:
        return [*command, *change.new]
    for at in reversed(range(1, len(command))):
        if tuple(command[at : at + len(change.old)]) == change.old:
            return [*command[:at], *change.new, *command[at + len(change.old) :]]
    raise ChangeError


def contents_of(path: str) -> bytes | None:
    return Path(path).read_bytes() if os.path.isfile(path) else None


def free_name(path: str) -> str:
    """Return the path, or else the first with a number in its name that is not taken."""
    stem, suffix = os.path.splitext(path)
    names = chain([path], (f"{stem}-{number}{suffix}" for number in count(2)))
    return next(name for name in names if not os.path.lexists(name))


def _text(setting: Setting, path: str) -> bytes:
    if not is_editable(path) or not (path in setting.texts or os.path.isfile(path)):
        raise ChangeError
    return setting.texts.get(path) or Path(path).read_bytes()


def _patch(setting: Setting, path: str, edits: list[Edit]) -> None:
    # LibCST takes a third of a second to import.
    from checkpoint_doctor.patching.rewriting import rewrite

    path = os.path.relpath(path)
    if (new := rewrite(_text(setting, path), edits)) is None:
        raise ChangeError
    setting.texts[path] = new


def _set_text(setting: Setting, change: SetText) -> None:
    lines = _text(setting, change.path).splitlines(keepends=True)
    line = lines[change.line - 1].decode(errors="surrogateescape")
    head, tail = line[: change.column], line[change.column :]
    if not tail.startswith(change.old):
        raise ChangeError
    line = head + change.new + tail.removeprefix(change.old)
    lines[change.line - 1] = line.encode(errors="surrogateescape")
    setting.texts[change.path] = b"".join(lines)


def described(change: Alteration) -> str:
    match change:
        case SetArgument(old, new):
            if not (old and new):
                return f"add {shlex.join(new)}" if new else f"leave out {shlex.join(old)}"
            return f"{shlex.join(new)} in place of {shlex.join(old)}"
        case Patch(edits, summary):
            places = {os.path.relpath(edit.path): edit.span[0][0] for edit in reversed(edits)}
            return f"{', '.join(f'{path}:{line}' for path, line in places.items())}: {summary}"
        case SetText(path, line, _, old, new):
            return f"{path}:{line}: {f'{new} in place of {old}' if old else f'add{new}'}"
        case SetFile(path):
            return f"{path}: your diff"
        case AddFile(path, _, summary):
            return f"make {path}: {summary}"
        case MoveAside(paths, folder):
            return f"move {', '.join(paths)} into {folder}"
