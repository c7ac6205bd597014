"""Finds the cause of a pasted error, or else the rules that it is a symptom of."""

from checkpoint_doctor.core.errors import DoctorError
from checkpoint_doctor.core.text import shorten, suggestion
from checkpoint_doctor.rules.interface import Rule
from checkpoint_doctor.rules.registry import RULES
from checkpoint_doctor.tracebacks import paste
from checkpoint_doctor.tracebacks.answer import RUN, Answer, Explanation
from checkpoint_doctor.tracebacks.diagnose import diagnose
from checkpoint_doctor.tracebacks.origin import origin_of

_SHORTEST_FRAGMENT = 10


def explain_error(text: str) -> Explanation | Rule:
    """Return what the text shows, or the one rule of which a mere phrase is a symptom."""
    text = paste.cleaned(text)
    if not text.strip():
        raise DoctorError(
            "There is no text to explain. Errors go to stderr: pipe it with `2>&1 |`."
        )
    if explanation := diagnose(text):
        return explanation
    failure = paste.failures(text)[0]
    last = paste.last_error(failure)
    rules = rules_for_error(failure[failure.rindex(last) :] if last else text)
    if len(rules) == 1 and not last:
        return rules[0]
    answer = Answer((), None, tuple(rule.name for rule in rules), RUN)
    return Explanation(answer, origin_of(failure), (last,) if last else ())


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
            f"I cannot tell: `{shorten(' '.join(text.split()), 100)}` is not a rule, nor an error "
            f"that I know.{suggestion(pasted[:60], RULES)} `ckpt-doctor run -- COMMAND` watches "
            "the program fail, `ckpt-doctor inspect PATH` looks at the file itself, and "
            "`ckpt-doctor explain` lists the rules."
        )
    return rules
