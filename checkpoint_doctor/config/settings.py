"""A configuration with the flags that override it, and the options that they give a path."""

import os
import unicodedata
from collections.abc import Sequence
from dataclasses import dataclass, field

from checkpoint_doctor.config.options import Options, Settings, options_from
from checkpoint_doctor.core.errors import DoctorError
from checkpoint_doctor.core.keys import matches
from checkpoint_doctor.files.place import is_url
from checkpoint_doctor.model.inputs import parse_input
from checkpoint_doctor.model.spec import ModelSpec, SpecKind, parse_spec

# The keywords that decide how a checkpoint is judged, so a proposed command repeats them.
_REPEATED = (
    "model",
    "model_args",
    "model_timeout",
    "python",
    "key",
    "select",
    "ignore",
    "config",
    "input",
    "trust_remote_code",
    "isolated",
)
_ABOUT_THE_MODEL = ("model", "model_args", "python", "input", "key", "only", "resume")
# Only `check` has these.
_ABOUT_BEHAVIOUR = ("reference", "update_reference", "metric", "at_least", "at_most")


def overridden(settings: Settings, by: Settings) -> Settings:
    """Ignored rules add up. A new model or metric drops the old one's arguments or bounds."""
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
    fail_on: str = "warning"
    exclude: tuple[str, ...] = ()
    defaults: Settings = field(default_factory=dict)
    overrides: tuple[tuple[tuple[str, ...], Settings], ...] = ()
    flags: Settings = field(default_factory=dict)
    # A configuration that was only found may have come with a download, and may not run code.
    is_trusted: bool = False

    @property
    def repeated(self) -> Settings:
        """The flags for a later command that should judge in the same way."""
        return {name: self.flags[name] for name in _REPEATED if name in self.flags}

    def options_for(self, *paths: str, is_gate: bool = False, folder: str | None = None) -> Options:
        """Only `check` (`is_gate`) takes the model from a configuration that was not named.

        `folder` is the checkpoint's own Hugging Face folder, which runs if no model is named.
        """
        settings, flags = dict(self.settings_for(*paths)), self.flags
        if not (is_gate or self.is_trusted):
            settings = {k: v for k, v in settings.items() if k not in _ABOUT_THE_MODEL}
        if not is_gate:
            settings = {k: v for k, v in settings.items() if k not in _ABOUT_BEHAVIOUR}
        if "model" not in settings:
            settings.pop("model_args", None)
        # A rule named by --select is reported even if the configuration ignores it.
        settings["ignore"] = set(settings.get("ignore", ())).difference(flags.get("select", ()))
        merged = overridden(settings, flags)
        # The setting of the configuration that would make code run, if there is one.
        setting = None
        if folder and "model" not in merged and merged.keys() & {"reference", "metric"}:
            if not flags.keys() & {"reference", "metric"}:
                setting = "reference" if "reference" in merged else "metric"
            merged, flags = {**merged, "model": folder}, {**flags, "model": folder}
        if not self.is_trusted and (setting := setting or _setting_that_runs_code(merged, flags)):
            raise DoctorError(
                f"{self.path} sets `{setting}`, which would run code. "
                "If it is yours, add --trust-config or name it with --config. If it came with a "
                "download, add --isolated."
            )
        if "python" in flags and not (merged.get("model") or merged.get("resume") or is_gate):
            raise DoctorError("--python needs --model: it names the Python that builds the model.")
        if "input" in flags and "model" not in merged and not is_gate:
            raise DoctorError("--input needs --model, the model to run on it.")
        return options_from(merged)

    def settings_for(self, *paths: str) -> Settings:
        """A checkpoint that is a folder also goes by the paths of its shards."""
        settings = self.defaults
        for patterns, override in self.overrides:
            if any(path_matches(patterns, path, self.root) for path in paths):
                settings = overridden(settings, override)
        return settings

    def excludes(self, path: str) -> bool:
        return path_matches(self.exclude, path, self.root)


def _setting_that_runs_code(merged: Settings, flags: Settings) -> str | None:
    """A Hugging Face model counts too: its config chooses what the libraries import and fetch."""
    is_built = "model" in merged and parse_spec(merged["model"]).kind is not SpecKind.MANIFEST
    if is_built and "model" not in flags:
        return "model"
    if (is_built or merged.get("resume")) and "python" in merged and "python" not in flags:
        return "python"
    if "model" in merged and "metric" in merged and "metric" not in flags:
        return "metric"
    inputs = merged.get("input", ()) if "model" in merged and "input" not in flags else ()
    return "input" if any(isinstance(parse_input(i).source, ModelSpec) for i in inputs) else None


def path_matches(patterns: Sequence[str], path: str, root: str) -> bool:
    """A pattern names the path or a folder above it; without a slash, at any depth."""
    if not patterns:
        return False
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
