"""Chooses one answer for a pasted log."""

import re
from dataclasses import replace

from checkpoint_doctor.core.text import shorten
from checkpoint_doctor.tracebacks import paste
from checkpoint_doctor.tracebacks.answer import RUN, Explanation
from checkpoint_doctor.tracebacks.differences import read_differences
from checkpoint_doctor.tracebacks.entries import absent_entry
from checkpoint_doctor.tracebacks.known.registry import known_answer
from checkpoint_doctor.tracebacks.listed_keys import answer_for
from checkpoint_doctor.tracebacks.origin import origin_of

# Errors that only pass on a failure that was printed before them.
_RELAY = re.compile(r"ChildFailedError|CalledProcessError|above report|Failed to load model")


def diagnose(text: str) -> Explanation | None:
    """Explain the last failure of a cleaned log that anything is known about."""
    failures = paste.failures(text)
    for failure in failures:
        said = paste.messages(failure)
        notes, answer = [], known_answer(said) or absent_entry(failure)
        if answer is None and (found := read_differences(said)):
            notes, answer = [found.text], answer_for(found)
        if answer is None:
            continue
        origin = origin_of(failure)
        if failure is not failures[0] and (last := paste.last_error(failures[0])):
            if not _RELAY.search(last):
                notes.append(
                    f"The log ends in `{shorten(last, 100)}`, which I do not know. This is about "
                    "what comes before it."
                )
                # A warning need not be why the program failed.
                if not paste.last_error(failure):
                    answer = replace(answer, blame=None, command=RUN)
            if not origin.location:
                origin = replace(origin_of(failures[0]), checkpoint=origin.checkpoint)
        return Explanation(answer, origin, tuple(notes))
    return None
