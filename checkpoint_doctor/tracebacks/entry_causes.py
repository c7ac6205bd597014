"""A KeyError from a line that takes an entry out of a checkpoint."""

import re

from checkpoint_doctor.tracebacks.answer import RUN, Answer
from checkpoint_doctor.tracebacks.paste import last_error

_KEY_ERROR = re.compile(r"KeyError: '([\w. -]{1,99})'")
_CHECKPOINT = r"(?i:ckpt|checkpoint|chkpt|state_?dict|snapshot|torch\.load\(|\b(?:sd|state)\[)"
_FOR_RESUMING = re.compile(r"optim|sched|scaler|epoch|step|iter|^lr$|learning_rate")


def entry_cause(failure: str) -> Answer | None:
    if not (error := _KEY_ERROR.match(last_error(failure))):
        return None
    key = error[1]
    code = failure[: failure.rindex(error[0])].rpartition('File "')[2].partition("\n")[2][-2000:]
    if not re.search(rf"""(?={_CHECKPOINT}).{{0,200}}\[["']{re.escape(key)}["']\]""", code):
        return None
    cause = f"The program reads the entry `{key}`, and the checkpoint has none. "
    if _FOR_RESUMING.search(key):
        cause += "It may hold weights alone, as published files do, or call the entry otherwise."
        cure = "From weights alone, start a new run with a fresh optimizer in place of resuming."
    else:
        cause += "It may be another model's file, hold bare weights, or call the entry otherwise."
        cure = "Check first that this is the file that the program is meant to read."
    return Answer(cause, None, cure, command=RUN)
