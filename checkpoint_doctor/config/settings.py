"""A configuration, and how it applies to one checkpoint."""

import os
import unicodedata
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field, fields, replace
from typing import Any

from checkpoint_doctor.core.keys import matches
from checkpoint_doctor.core.policy import Policy, Selection
from checkpoint_doctor.files.place import is_url


@dataclass(frozen=True, slots=True, kw_only=True)
class Settings:
    """What can be said for all paths, for some, or by flags. None means that nothing was said."""

    select: frozenset[str] | None = None
    ignore: frozenset[str] = frozenset()
    # Pairs of a key pattern and the rules to ignore for it.
    per_key_ignores: tuple[tuple[str, frozenset[str]], ...] = ()
    model: str | None = None
    model_args: Mapping[str, Any] | str | None = None
    model_timeout: float | None = None
    python: str | None = None
    input: tuple[str, ...] | None = None
    key: str | None = None
    only: tuple[str, ...] | None = None
    resume: bool | None = None
    allowed_formats: frozenset[str] | None = None
    allowed_dtypes: frozenset[str] | None = None
    allowed_globals: tuple[str, ...] | None = None
    max_size: int | None = None

    def overridden_by(self, other: "Settings") -> "Settings":
        said = {
            f.name: getattr(other, f.name)
            for f in fields(self)
            if getattr(other, f.name) is not None
        }
        said["ignore"] = self.ignore | other.ignore
        said["per_key_ignores"] = self.per_key_ignores + other.per_key_ignores
        if other.model is not None:
            said["model_args"] = other.model_args
        return replace(self, **said)

    @property
    def policy(self) -> Policy:
        return Policy(
            self.allowed_formats, self.allowed_dtypes, self.max_size, self.allowed_globals
        )

    def selection(self, select: frozenset[str], ignore: frozenset[str]) -> Selection:
        """Add the flags. They win: a rule named by --select is reported even if ignored here."""
        ignored_keys: dict[str, tuple[str, ...]] = {}
        for pattern, rules in self.per_key_ignores:
            for rule in rules:
                ignored_keys[rule] = (*ignored_keys.get(rule, ()), pattern)
        return Selection(
            select or self.select or frozenset(), (self.ignore - select) | ignore, ignored_keys
        )


@dataclass(frozen=True, slots=True, kw_only=True)
class Config:
    # Absolute; None if there is no configuration.
    path: str | None = None
    # The folder that paths and patterns are relative to.
    root: str = "."
    fail_on: str | None = None
    exclude: tuple[str, ...] = ()
    defaults: Settings = field(default_factory=Settings)
    overrides: tuple[tuple[tuple[str, ...], Settings], ...] = ()

    def settings_for(self, *paths: str) -> Settings:
        """A checkpoint that is a folder also goes by the paths of its shards."""
        settings = self.defaults
        for patterns, override in self.overrides:
            if any(path_matches(patterns, path, self.root) for path in paths):
                settings = settings.overridden_by(override)
        return settings

    def excludes(self, path: str) -> bool:
        return bool(self.exclude) and path_matches(self.exclude, path, self.root)


def path_matches(patterns: Iterable[str], path: str, root: str) -> bool:
    """A pattern names the path or a folder above it; without a slash, at any depth."""
    inside = is_url(path)
    if not inside:
        absolute = os.path.abspath(path)
        inside = absolute.startswith(os.path.join(os.path.abspath(root), ""))
        path = os.path.relpath(absolute, root) if inside else absolute
    # macOS and editors disagree on how to spell accents.
    parts = unicodedata.normalize("NFC", path).replace(os.sep, "/").split("/")
    paths = ["/".join(parts[: count + 1]) for count in range(len(parts))]
    names = parts if inside else parts[-1:]
    for raw in patterns:
        pattern = unicodedata.normalize("NFC", raw).replace("\\", "/").rstrip("/")
        if os.path.isabs(pattern) and inside and not is_url(path):
            pattern = "./" + os.path.relpath(pattern, root).replace(os.sep, "/")
        spellings = {pattern.removeprefix("./"), pattern.removeprefix("./").replace("**/", "")}
        # The slash lets `folder/*` name a checkpoint that is that folder.
        if matches(spellings, *paths, f"{paths[-1]}/", *(() if "/" in pattern else names)):
            return True
    return False
