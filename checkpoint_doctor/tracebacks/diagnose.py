"""Chooses one answer for a pasted log."""

import re
from dataclasses import replace

from checkpoint_doctor.core.text import shorten
from checkpoint_doctor.tracebacks import paste
from checkpoint_doctor.tracebacks.answer import RUN, Answer, Explanation
from checkpoint_doctor.tracebacks.differences import Differences, read_differences
from checkpoint_doctor.tracebacks.entry_causes import entry_cause
from checkpoint_doctor.tracebacks.key_causes import KEY_CAUSES
from checkpoint_doctor.tracebacks.known.registry import known_answer
from checkpoint_doctor.tracebacks.option_causes import option_cause
from checkpoint_doctor.tracebacks.origin import origin_of
from checkpoint_doctor.tracebacks.shape_causes import shape_cause
from checkpoint_doctor.tracebacks.structure_causes import STRUCTURE_CAUSES, nothing_missing

# Errors that only pass on a failure that was printed before them.
_RELAY = re.compile(r"ChildFailedError|CalledProcessError|above report|Failed to load model")


def diagnose(text: str) -> Explanation | None:
    """Explain the last failure of a cleaned log that anything is known about."""
    failures = paste.failures(text)
    for failure in failures:
        said = paste.messages(failure)
        notes, answer = [], known_answer(said) or entry_cause(failure)
        if answer is None and (found := read_differences(said)):
            notes, answer = [found.text], _answer_for(found)
        if answer is None:
            continue
        origin = origin_of(failure)
        if failure is not failures[0] and (last := paste.last_error(failures[0])):
            if not _RELAY.search(last):
                ending = f"The log ends in `{shorten(last, 100)}`, which I do not know."
                if paste.last_error(failure):
                    notes.append(f"{ending} This explains an earlier error, which may cause it.")
                else:
                    cause = f"{ending} It may have nothing to do with what comes earlier: "
                    answer = Answer(cause + answer.cause, None, answer.cure, command=RUN)
            if not origin.location:
                origin = replace(origin_of(failures[0]), checkpoint=origin.checkpoint)
        return Explanation(answer, origin, tuple(notes))
    return None


def _answer_for(found: Differences) -> Answer:
    for cause in (*KEY_CAUSES, *STRUCTURE_CAUSES, option_cause, shape_cause, nothing_missing):
        if answer := cause(found):
            return answer
    rules = {
        "missing-key": found.missing,
        "unexpected-key": found.unexpected,
        "shape-mismatch": found.misfits,
    }
    return Answer(
        "The file does not fit the model, but the error lists only the keys that differ, and "
        "these do not decide why.",
        None,
        rules=tuple(name for name, keys in rules.items() if keys),
        command=RUN,
    )
