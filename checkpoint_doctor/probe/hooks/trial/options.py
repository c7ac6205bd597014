"""Tells the doctor a program's own options, as argparse, click or Hydra has parsed them."""

from __future__ import annotations

import enum
import os
import sys
from collections.abc import Iterator
from typing import Any

from ..watch import Watch
from ..wrapping import Call, wrap
from .events import ParsedOption, ParsedOptions

_MOST_CHOICES = 200


def _plain(value: object) -> Any:
    if isinstance(value, enum.Enum):
        return _plain(value.value)
    if isinstance(value, (list, tuple)):
        return list(map(_plain, value))
    if isinstance(value, os.PathLike):
        return os.fspath(value)
    return value if type(value) in (bool, int, float, str) else None


def _option(
    name: str, flags: Any, style: Any, value: Any, default: Any, choices: Any, given: Any = None
) -> ParsedOption:
    known = list(choices) if isinstance(choices, (list, tuple, set, dict, range)) else []
    return ParsedOption(
        name=name,
        flags=list(flags),
        style=style,
        value=_plain(value),
        default=_plain(default),
        given=_plain(given),
        choices=_plain(known[:_MOST_CHOICES]),
    )


def _tell(watch: Watch, options: list[ParsedOption], takes_the_rest: bool = False) -> None:
    watch.send(
        ParsedOptions(
            kind="options", argv=sys.argv[:], options=options, takes_the_rest=takes_the_rest
        )
    )


def into_argparse(watch: Watch, module: Any) -> None:
    wrap(watch, module.ArgumentParser, "parse_known_args", _parsed)


def _parsed(watch: Watch, call: Call) -> Iterator[None]:
    yield
    if call.error is not None:
        return
    values = vars(call.result[0])
    actions = [action for action in call.args[0]._actions if action.dest in values]
    options = [
        _option(
            action.dest,
            action.option_strings,
            ("switch" if action.nargs == 0 else "value") if action.option_strings else "positional",
            values[action.dest],
            action.default,
            action.choices,
            action.const,
        )
        for action in actions
    ]
    _tell(watch, options, any(action.nargs == "..." for action in actions))


def into_click(watch: Watch, module: Any) -> None:
    wrap(watch, module.Command, "invoke", _invoked)


def _invoked(watch: Watch, call: Call) -> Iterator[None]:
    values, options = call.argument(1, "ctx").params, []
    for parameter in (declared for declared in call.args[0].params if declared.name in values):
        flags = [
            flag for flag in (*parameter.opts, *parameter.secondary_opts) if flag.startswith("-")
        ]
        style = (
            "switch" if getattr(parameter, "is_flag", False) else "value" if flags else "positional"
        )
        choices = getattr(parameter.type, "choices", None)
        options.append(
            _option(
                parameter.name, flags, style, values[parameter.name], parameter.default, choices
            )
        )
    _tell(watch, options)
    yield


def into_hydra(watch: Watch, module: Any) -> None:
    wrap(watch, module.Hydra, "compose_config", _composed)


def _composed(watch: Watch, call: Call) -> Iterator[None]:
    yield
    if call.error is not None:
        return
    config = sys.modules["omegaconf"].OmegaConf.to_container(call.result, resolve=False)
    chosen = config.pop("hydra", {}).get("runtime", {}).get("choices", {})
    groups = call.args[0].config_loader.get_group_options
    options = [
        _option(name, (), "override", value, value, groups(name))
        for name, value in chosen.items()
        if not name.startswith("hydra/")
    ]
    leaves = _leaves(config, "")
    _tell(watch, options + [_option(name, (), "override", v, v, None) for name, v in leaves])


def _leaves(section: dict[Any, Any], prefix: str) -> Iterator[tuple[str, Any]]:
    for name, value in section.items():
        if isinstance(value, dict):
            yield from _leaves(value, f"{prefix}{name}.")
        elif "${" not in str(value):
            yield f"{prefix}{name}", value
