"""Merges a command's arguments with the configuration."""

import os
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple

from checkpoint_doctor.config.find import load_config
from checkpoint_doctor.config.settings import Config, Settings, overridden
from checkpoint_doctor.core.errors import DoctorError
from checkpoint_doctor.core.findings import LEVELS
from checkpoint_doctor.core.policy import Policy, Selection
from checkpoint_doctor.core.text import list_text, suggestion
from checkpoint_doctor.files.locate import PathArgument
from checkpoint_doctor.model.inputs import Input, function_named, parse_input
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
# Only `check` has these.
_ABOUT_BEHAVIOUR = ("reference", "update_reference", "metric", "at_least", "at_most")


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


class Metric(NamedTuple):
    function: ModelSpec
    at_least: float | None
    at_most: float | None


def _metric(text: str | None, least: float | None, most: float | None) -> Metric | None:
    if text is None:
        return None
    if (function := function_named(text)) is None:
        raise DoctorError(f"--metric {text}: there is no such function. Give file.py:function.")
    if least is None and most is None:
        raise DoctorError(f"--metric {text} needs a bound. Add --at-least or --at-most.")
    return Metric(function, least, most)


@dataclass(frozen=True, slots=True, kw_only=True)
class Options:
    """How to judge one checkpoint."""

    model: ModelSpec | None = None
    # What to run the model on.
    inputs: tuple[Input, ...] = ()
    # The file of recorded outputs, and whether to write it instead of comparing with it.
    reference: str | None = None
    update_reference: bool = False
    metric: Metric | None = None
    key: str | None = None
    only: tuple[str, ...] = ()
    resume: bool = False
    # The environment that training would resume in.
    python: str | None = None
    selection: Selection = field(default_factory=Selection)
    policy: Policy = field(default_factory=Policy)

    def without_model(self) -> "Options":
        """For a file that only accompanies the weights."""
        return replace(
            self, model=None, reference=None, metric=None, key=None, only=(), resume=False
        )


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

    def options_for(self, *paths: str, is_gate: bool = False, folder: str | None = None) -> Options:
        """Only `check` (`is_gate`) takes the model from a configuration that was not named.

        `folder` is the checkpoint's own Hugging Face folder, which runs if no model is named.
        """
        settings, flags = dict(self.config.settings_for(*paths)), self.flags
        if not (is_gate or self.is_trusted):
            settings = {k: v for k, v in settings.items() if k not in _ABOUT_THE_MODEL}
        if not is_gate:
            settings = {k: v for k, v in settings.items() if k not in _ABOUT_BEHAVIOUR}
        if "model" not in settings:
            settings.pop("model_args", None)
        # A rule named by --select is reported even if the configuration ignores it.
        settings["ignore"] = set(settings.get("ignore", ())).difference(flags.get("select", ()))
        merged = overridden(settings, flags)
        setting = None
        if folder and "model" not in merged and merged.keys() & {"reference", "metric"}:
            if not flags.keys() & {"reference", "metric"}:
                setting = "reference" if "reference" in merged else "metric"
            merged, flags = {**merged, "model": folder}, {**flags, "model": folder}
        if not self.is_trusted and (setting := setting or _setting_that_runs_code(merged, flags)):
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
        reference=get("reference"),
        update_reference=get("update_reference", False),
        metric=_metric(get("metric"), get("at_least"), get("at_most")),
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
    if "model" in merged and "metric" in merged and "metric" not in flags:
        return "metric"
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
        "update_reference": get("update_reference"),
    }
    flags = {name: value for name, value in given.items() if value}
    # For these, an empty value or a zero is a choice or a mistake, and not the default.
    for name in (
        "model",
        "python",
        "config",
        "key",
        "model_timeout",
        "reference",
        "metric",
        "at_least",
        "at_most",
    ):
        if (value := get(name)) is not None:
            flags[name] = os.fspath(value) if isinstance(value, os.PathLike) else value
    return Setup(
        config=config,
        flags=flags,
        fail_on=_level(get("fail_on"), config),
        is_trusted=get("trust_config", False) or "config" in flags,
    )
