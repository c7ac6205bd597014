"""What is known about one error."""

from typing import NamedTuple

from checkpoint_doctor.tracebacks.answer import Blame, Context


class Known(NamedTuple):
    # A regular expression. White space counts neither in it nor in the text.
    pattern: str
    # Only what the wording entails. It and the cure may quote the pattern's groups, as {0} and {1}.
    cause: str
    # None where the error has several causes.
    blame: Blame | None
    cure: str = ""
    # Names of rules, with spaces between them.
    rules: str = ""
    command: str = ""
    # Text without spaces that the traceback must have too, where the wording alone is common.
    within: str = ""
    context: Context = Context.CHECKPOINTS_ONLY
