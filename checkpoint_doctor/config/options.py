"""How to judge one checkpoint: the settings for it, checked and parsed."""

import os
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple

from checkpoint_doctor.core.errors import DoctorError
from checkpoint_doctor.core.policy import Policy, Selection
from checkpoint_doctor.files.locate import PathArgument
from checkpoint_doctor.model.inputs import Input, function_named, parse_input
from checkpoint_doctor.model.spec import ModelSpec, parse_spec

# One string, or several.
Names = str | Iterable[str]
ModelArguments = Mapping[str, Any] | str | None
# What a table of the configuration says, or the flags, by the names of the Python keywords.
# What is not said is absent.
Settings = Mapping[str, Any]


def as_tuple(names: Names) -> tuple[str, ...]:
    return (names,) if isinstance(names, str) else tuple(names)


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


def options_from(settings: Settings) -> Options:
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
