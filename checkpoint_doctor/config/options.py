"""Merges a command's arguments with the configuration."""

import os
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from typing import Any

from checkpoint_doctor.config.find import load_config
from checkpoint_doctor.config.settings import Config, Settings, overridden
from checkpoint_doctor.core.errors import DoctorError
from checkpoint_doctor.core.findings import LEVELS
from checkpoint_doctor.core.policy import Policy, Selection
from checkpoint_doctor.core.text import list_text, suggestion
from checkpoint_doctor.files.locate import PathArgument
from checkpoint_doctor.model.inputs import Input, parse_input
from checkpoint_doctor.model.spec import ModelSpec, SpecKind, parse_spec
from checkpoint_doctor.rules.registry import rule_names

# One string, or several.
Names = str | Iterable[str]
ModelArguments = Mapping[str, Any] | str | None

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


def as_tuple(names: Names) -> tuple[str, ...]:
    return (names,) if isinstance(names, str) else tuple(names)


def _level(fail_on: str | None, config: Config) -> str:
    chosen = fail_on or config.fail_on or "warning"
    if chosen not in LEVELS:
        raise DoctorError(
            f"--fail-on takes {list_text(LEVELS)}, not {chosen}.{suggestion(chosen, LEVELS)}"
        )
    return chosen


def model_spec(
    model: PathArgument | None,
    arguments: ModelArguments,
    trust_remote_code: bool,
    timeout_seconds: float | None,
    python: str | None,
) -> ModelSpec | None:
    if model is None and arguments:
        raise DoctorError("--model-args needs --model.")
    if model is None:
        return None
    return parse_spec(os.fspath(model), arguments, trust_remote_code, timeout_seconds, python)


@dataclass(frozen=True, slots=True, kw_only=True)
class Options:
    """How to judge one checkpoint."""

    model: ModelSpec | None = None
    # What to run the model on.
    inputs: tuple[Input, ...] = ()
    key: str | None = None
    only: tuple[str, ...] = ()
    resume: bool = False
    # The environment that training would resume in.
    python: str | None = None
    selection: Selection = field(default_factory=Selection)
    policy: Policy = field(default_factory=Policy)


@dataclass(frozen=True, slots=True, kw_only=True)
class Setup:
    """A configuration, and the flags that override it."""

    config: Config
    flags: Settings
    fail_on: str
    # A configuration that was only found may have come with a download, and may not run code.
    is_trusted: bool

    @property
    def repeated(self) -> Settings:
        """The flags for a later command that should judge in the same way."""
        return {name: self.flags[name] for name in _REPEATED if name in self.flags}

    def options_for(self, *paths: str, is_gate: bool = False) -> Options:
        """Only `check` (`is_gate`) takes the model from a configuration that was not named."""
        settings, flags = dict(self.config.settings_for(*paths)), self.flags
        if not (is_gate or self.is_trusted):
            settings = {k: v for k, v in settings.items() if k not in _ABOUT_THE_MODEL}
        if "model" not in settings:
            settings.pop("model_args", None)
        # A rule named by --select is reported even if the configuration ignores it.
        settings["ignore"] = set(settings.get("ignore", ())).difference(flags.get("select", ()))
        merged = overridden(settings, flags)
        if not self.is_trusted and (setting := _setting_that_runs_code(merged, flags)):
            raise DoctorError(
                f"{self.config.path} sets `{setting}`, which would run code. "
                "If it is yours, add --trust-config or name it with --config. If it came with a "
                "download, add --isolated."
            )
        if "python" in flags and not (merged.get("model") or merged.get("resume") or is_gate):
            raise DoctorError("--python needs --model: it names the Python that builds the model.")
        if "input" in flags and "model" not in merged and not is_gate:
            raise DoctorError("--input needs --model, the model to run on it.")
        return _options(merged)


def _options(settings: Settings) -> Options:
    get = settings.get
    ignored_keys: dict[str, tuple[str, ...]] = {}
    for pattern, rules in get("per_key_ignores", ()):
        for rule in rules:
            ignored_keys[rule] = (*ignored_keys.get(rule, ()), pattern)
    return Options(
        model=model_spec(
            get("model"),
            get("model_args"),
            get("trust_remote_code", False),
            get("model_timeout"),
            get("python"),
        ),
        inputs=tuple(map(parse_input, get("input", ()))),
        key=get("key"),
        only=get("only", ()),
        resume=get("resume", False),
        python=get("python"),
        selection=Selection(get("select", frozenset()), frozenset(get("ignore", ())), ignored_keys),
        policy=Policy(
            get("allowed_formats"), get("allowed_dtypes"), get("max_size"), get("allowed_globals")
        ),
    )


def _setting_that_runs_code(merged: Settings, flags: Settings) -> str | None:
    """A Hugging Face model counts too: its config chooses what the libraries import and fetch."""
    is_built = "model" in merged and parse_spec(merged["model"]).kind is not SpecKind.MANIFEST
    if is_built and "model" not in flags:
        return "model"
    if (is_built or merged.get("resume")) and "python" in merged and "python" not in flags:
        return "python"
    inputs = merged.get("input", ()) if "model" in merged and "input" not in flags else ()
    return "input" if any(isinstance(parse_input(i).source, ModelSpec) for i in inputs) else None


def set_up(keywords: Mapping[str, Any]) -> Setup:
    """Take a command's `locals()`, and use those of its keywords that say how to judge."""
    get = keywords.get
    config = load_config(get("config"), get("isolated", False))
    given = {
        **{name: as_tuple(get(name, ())) for name in ("input", "only")},
        **{name: rule_names(as_tuple(get(name, ()))) for name in ("select", "ignore")},
        **{name: get(name) for name in ("model_args", "resume", "trust_remote_code", "isolated")},
    }
    flags = {name: value for name, value in given.items() if value}
    # For these, an empty value or a zero is a choice or a mistake, and not the default.
    for name in ("model", "python", "config", "key", "model_timeout"):
        if (value := get(name)) is not None:
            flags[name] = os.fspath(value) if isinstance(value, os.PathLike) else value
    return Setup(
        config=config,
        flags=flags,
        fail_on=_level(get("fail_on"), config),
        is_trusted=get("trust_config", False) or "config" in flags,
    )
