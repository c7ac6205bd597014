"""Every known error. Of those in one traceback the first listed wins, so root causes lead."""

from checkpoint_doctor.core.facts import Facts, Reader, Words
from checkpoint_doctor.tracebacks.answer import Answer
from checkpoint_doctor.tracebacks.known import files, hugging_face, other_runtimes, training
from checkpoint_doctor.tracebacks.paste import squeezed, wording

KNOWN = (*files.ERRORS, *training.ERRORS, *hugging_face.ERRORS, *other_runtimes.ERRORS)


class KnownError(Facts):
    """An error's text matches this `pattern` of the table of known errors."""

    rules = ("load-failure",)
    pattern: str
    # What the pattern's groups matched.
    values: tuple[str, ...]

    def words(self, reader: Reader) -> Words:
        known = next(known for known in KNOWN if known.pattern == self.pattern)
        return Words(known.cause.format(*self.values), known.cure.format(*self.values))


def known_answer(text: str) -> Answer | None:
    compact = squeezed(text)
    for known in KNOWN:
        if known.within in compact and (found := wording(known.pattern).search(compact)):
            values = tuple(group for group in found.groups() if group is not None)
            facts, rules = KnownError(pattern=known.pattern, values=values), known.rules.split()
            return Answer((facts,), known.blame, tuple(rules), known.command, known.context)
    return None
