"""Finds the rules behind a name or a pasted error."""

from checkpoint_doctor.core.errors import DoctorError
from checkpoint_doctor.core.text import shorten, suggestion
from checkpoint_doctor.rules.interface import Rule
from checkpoint_doctor.rules.registry import RULES

_SHORTEST_FRAGMENT = 10


def rules_for_error(text: str) -> list[Rule]:
    """Return the rules whose symptoms are in the text, the best supported first."""
    pasted = " ".join(text.lower().split())

    def support(rule: Rule) -> int:
        is_part = len(pasted) >= _SHORTEST_FRAGMENT
        return sum(
            symptom in pasted or (is_part and pasted in symptom) for symptom in rule.symptoms
        )

    rules = sorted(filter(support, RULES.values()), key=support, reverse=True)
    if not rules:
        raise DoctorError(
            f"`{shorten(pasted, 60)}` is no rule, and no error that a rule "
            f"explains.{suggestion(pasted[:60], RULES)} `ckpt-doctor explain` lists the rules, and "
            "`ckpt-doctor inspect PATH` looks at the file itself."
        )
    return rules
