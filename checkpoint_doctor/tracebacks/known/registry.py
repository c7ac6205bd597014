"""Every known error. Of those in one traceback the first listed wins, so root causes lead."""

from checkpoint_doctor.tracebacks.answer import Answer
from checkpoint_doctor.tracebacks.known import files, hugging_face, other_runtimes, training
from checkpoint_doctor.tracebacks.paste import squeezed, wording

KNOWN = (*files.ERRORS, *training.ERRORS, *hugging_face.ERRORS, *other_runtimes.ERRORS)


def known_answer(text: str) -> Answer | None:
    tight = squeezed(text)
    for known in KNOWN:
        if known.within in tight and (found := wording(known.pattern).search(tight)):
            groups = [group for group in found.groups() if group is not None]
            cause, cure = known.cause.format(*groups), known.cure.format(*groups)
            return Answer(cause, known.fault, cure, tuple(known.rules.split()), known.command)
    return None
