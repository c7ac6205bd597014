"""A configuration, and how it applies to one checkpoint."""

import os
import unicodedata
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from typing import Any

from checkpoint_doctor.core.keys import matches
from checkpoint_doctor.files.place import is_url

# What a table of the configuration says, or the flags, by the names of the Python keywords.
# What is not said is absent. `Setup.options_for` turns the sum of them into `Options`.
Settings = Mapping[str, Any]


def overridden(settings: Settings, by: Settings) -> Settings:
    """Ignored rules add up, and another model does not inherit arguments, nor a metric bounds."""
    merged = {**settings, **by}
    for name in ("ignore", "per_key_ignores"):
        merged[name] = (*settings.get(name, ()), *by.get(name, ()))
    if "model" in by:
        merged["model_args"] = by.get("model_args")
    if "metric" in by:
        merged |= {name: by.get(name) for name in ("at_least", "at_most")}
    return merged


@dataclass(frozen=True, slots=True, kw_only=True)
class Config:
    # Absolute; None if there is no configuration.
    path: str | None = None
    # The folder that paths and patterns are relative to.
    root: str = "."
    fail_on: str | None = None
    exclude: tuple[str, ...] = ()
    defaults: Settings = field(default_factory=dict)
    overrides: tuple[tuple[tuple[str, ...], Settings], ...] = ()

    def settings_for(self, *paths: str) -> Settings:
        """A checkpoint that is a folder also goes by the paths of its shards."""
        settings = self.defaults
        for patterns, override in self.overrides:
            if any(path_matches(patterns, path, self.root) for path in paths):
                settings = overridden(settings, override)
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
