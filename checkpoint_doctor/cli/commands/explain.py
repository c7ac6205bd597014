"""`ckpt-doctor explain`."""

import os
import sys
from typing import Annotated

from checkpoint_doctor.cli import terminal
from checkpoint_doctor.cli.parameters import Argument
from checkpoint_doctor.core.errors import DoctorError


def explain(
    words: Annotated[
        list[str] | None,
        Argument(
            metavar="[RULE | ERROR | LOG]",
            help="A rule's name, a pasted error, a log file, or - for standard input.",
        ),
    ] = None,
) -> int:
    """Name the cause of a pasted error, or explain a rule.

    \b
    Examples:
      ckpt-doctor explain expanded
      ckpt-doctor explain "view size is not compatible"
      ckpt-doctor explain train.log
      python train.py 2>&1 | ckpt-doctor explain -
    """
    from checkpoint_doctor.api.explain import explain_error
    from checkpoint_doctor.report.text.explain import (
        render_explanation,
        render_likely_rule,
        render_rule,
        render_rule_list,
    )
    from checkpoint_doctor.rules.interface import Rule
    from checkpoint_doctor.rules.registry import GROUPS, RULES
    from checkpoint_doctor.tracebacks.paste import read_tail

    text = " ".join(words or ())
    if words == ["-"]:
        text = read_tail(sys.stdin.buffer)
    elif _rule_name(text) not in RULES and os.path.isfile(text):
        text = _read_log(text)
    if not words:
        terminal.show(render_rule_list(GROUPS, terminal.width()))
    elif _rule_name(text) in RULES:
        terminal.show(render_rule(RULES[_rule_name(text)], terminal.width()))
    elif isinstance(found := explain_error(text), Rule):
        terminal.show(render_likely_rule(found, terminal.width()))
    else:
        terminal.show(render_explanation(found, RULES, terminal.width()))
    return 0


def _rule_name(text: str) -> str:
    return text.strip().lower().replace("_", "-")


def _read_log(path: str) -> str:
    from checkpoint_doctor.tracebacks.paste import read_tail

    try:
        with open(path, "rb") as stream:
            text = read_tail(stream)
    except OSError as error:
        raise DoctorError(f"{path} cannot be read: {error.strerror}.") from error
    if "\0" in text[:200]:
        raise DoctorError(f"{path} is not a log. For a checkpoint, use `ckpt-doctor inspect`.")
    return text
