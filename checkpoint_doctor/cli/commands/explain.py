"""`ckpt-doctor explain`."""

import sys
from typing import Annotated

from checkpoint_doctor.cli import terminal
from checkpoint_doctor.cli.parameters import Argument


def explain(
    words: Annotated[
        list[str] | None,
        Argument(
            metavar="[RULE | ERROR]",
            help="A rule's name, a pasted error, or - to read one from standard input.",
        ),
    ] = None,
) -> int:
    """Explain a rule, or an error that torch or safetensors gave.

    \b
    Examples:
      ckpt-doctor explain expanded
      ckpt-doctor explain "view size is not compatible"
      python train.py 2>&1 | ckpt-doctor explain -
    """
    from checkpoint_doctor.api.explain import rules_for_error
    from checkpoint_doctor.report.text.explain import (
        render_likely_rules,
        render_rule,
        render_rule_list,
    )
    from checkpoint_doctor.rules.registry import GROUPS, RULES

    text = (
        sys.stdin.buffer.read().decode(errors="replace")
        if words == ["-"]
        else " ".join(words or ())
    )
    name = text.strip().lower().replace("_", "-")
    if not words:
        terminal.show(render_rule_list(GROUPS, terminal.width()))
    elif name in RULES:
        terminal.show(render_rule(RULES[name], terminal.width()))
    else:
        terminal.show(render_likely_rules(rules_for_error(text), terminal.width()))
    return 0
