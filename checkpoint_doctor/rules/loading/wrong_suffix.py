"""Names that send a loader the wrong way."""

from collections.abc import Iterator

from checkpoint_doctor.core.facts import Facts, Reader, Words
from checkpoint_doctor.core.findings import Severity, Side
from checkpoint_doctor.core.steps import REWRITE, safe
from checkpoint_doctor.core.text import list_text
from checkpoint_doctor.rules.interface import Diagnosis, Rule, Subject


class WrongSuffix(Facts):
    """The suffix names the format `promised`, and the file is in the format `content`."""

    rules = ("wrong-suffix",)
    promised: str
    content: str
    # The misnamed shards, in a folder.
    files: tuple[str, ...]

    def words(self, reader: Reader) -> Words:
        whose = f" of {list_text(self.files)}" if self.files else ""
        return Words(
            f"The suffix{whose} promises {self.promised}, but the content is {self.content}. A "
            "loader that goes by the name fails.",
            "Rename the file. Or `fix` converts it to what the suffix of the output names.",
        )


def check(subject: Subject) -> Iterator[Diagnosis]:
    checkpoint = subject.checkpoint
    if subject.misnamed:
        first, promised = next(iter(subject.misnamed.items()))
        content = (checkpoint.folder.shards[first] if checkpoint.folder else checkpoint).format
        files = tuple(subject.misnamed) if checkpoint.folder else ()
        yield Diagnosis(
            Severity.WARNING,
            Side.FILE,
            (),
            repair=safe("made the content agree with the suffix", [REWRITE] if files else ()),
            facts=WrongSuffix(promised=promised.to or promised.name, content=content, files=files),
        )


RULE = Rule(
    "wrong-suffix",
    check,
    summary="The file's suffix names another format than its content",
    symptoms=("header too large", "headertoolarge", "invalid load key"),
)
