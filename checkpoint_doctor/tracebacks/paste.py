"""Takes an error as people paste it, and removes what terminals and launchers have added."""

import re
from typing import BinaryIO

from checkpoint_doctor.core.jsontext import decode_text

# A program's failure is at the end of its log.
MOST_BYTES = 2 << 20
_MOST_FAILURES = 50
_COLOUR = re.compile(r"(?:\x1b|\\x1b|\\033|\\u001b|\^\[|\ufffd)\[[0-9;?]{0,30}[A-Za-z]")
_RANK = re.compile(r"\[(?:rank|default) ?\d{1,6}\]: ?")
# Ray, a CI runner's clock, srun, pytest and a quotation in Markdown.
_MARGIN = re.compile(
    r"^(?:\(\w{1,60} pid=[^)\n]{1,60}\) |\d{4}-\d\d-\d\dT[\d:.]{8,20}Z |\d{1,4}: |E {3}|> )", re.M
)
_BOX = re.compile("[\u2500-\u257f\ufeff\0]")
_LOOK_ALIKES = str.maketrans("\u201c\u201d\u2018\u2019\xa0", "\"\"'' ")
_START = re.compile(r"Traceback \(most recent call last\)")
_CHAINED = re.compile(r"another exception occurred|cause of the following exception")
# Source lines, which may quote errors that were never raised: Python's, then IPython's and rich's.
_SOURCE = re.compile(
    r"(?<=\n) {4,12}raise .*|^ {0,12}(?:-{1,6}> {0,4}|\u2771 {0,4}| )\d{1,6} .*", re.M
)
_ERROR = re.compile(r"\b[A-Z]\w{0,60}(?:Error|Exception)\b(?=:|$)", re.M)


def read_tail(stream: BinaryIO) -> str:
    """Return the end of a log as text. Its first four bytes are kept, for a byte order mark."""
    start, tail = stream.read(4), stream.read(MOST_BYTES)
    if len(tail) == MOST_BYTES and stream.seekable():
        # The offset must not fall inside a character of UTF-16 or UTF-32.
        stream.seek(max(stream.tell(), stream.seek(0, 2) - MOST_BYTES) // 4 * 4)
    while block := stream.read(MOST_BYTES):
        tail = tail[-MOST_BYTES:] + block
    return decode_text(start + tail, "replace")


def cleaned(text: str) -> str:
    text = _COLOUR.sub("", text[-MOST_BYTES:]).replace("\r\n", "\n").replace("\r", "\n")
    if "\\n\\t" in text:
        # The repr of an exception, or a line of a log in JSON.
        text = text.replace("\\n\\t", " ").replace('\\"', '"').replace("\\'", "'")
    text = _MARGIN.sub("", _RANK.sub("", text))
    return _BOX.sub(" ", text).translate(_LOOK_ALIKES)


def failures(text: str) -> list[str]:
    """Cut a log before each traceback that is not chained to the one before. The last is first."""
    starts = [
        found.start()
        for found in _START.finditer(text)
        if not _CHAINED.search(text, max(found.start() - 300, 0), found.start())
    ][-_MOST_FAILURES:]
    parts = [text[start:end] for start, end in zip([0, *starts], [*starts, None], strict=True)]
    return [part for part in reversed(parts) if part.strip()]


def messages(failure: str) -> str:
    return _SOURCE.sub("", failure) if _START.search(failure) else failure


def squeezed(text: str) -> str:
    """Remove all white space, since a terminal may have wrapped a line anywhere."""
    return "".join(text.split())


def wording(pattern: str) -> re.Pattern[str]:
    """Compile a pattern that is written with spaces, for text that is squeezed."""
    return re.compile(pattern.replace(" ", ""))


def last_error(failure: str) -> str:
    """Return the last exception of a traceback with the start of its message, or nothing."""
    found = list(_ERROR.finditer(failure)) if _START.search(failure) else []
    return failure[found[-1].start() :][:300].partition("\n")[0] if found else ""
