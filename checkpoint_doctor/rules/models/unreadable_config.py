"""A config or a tokenizer that its library cannot read."""

import json
import posixpath
import re
from collections.abc import Iterator
from typing import NamedTuple

from checkpoint_doctor.core.bundle import Role
from checkpoint_doctor.core.errors import ReadError
from checkpoint_doctor.core.facts import Facts, Reader, Words
from checkpoint_doctor.core.findings import Severity, Side
from checkpoint_doctor.core.index import Checkpoint, Part
from checkpoint_doctor.core.jsontext import TextError
from checkpoint_doctor.core.steps import configure, safe
from checkpoint_doctor.core.text import list_text, shorten
from checkpoint_doctor.rules.interface import Diagnosis, Rule, Subject

_LIBRARY_FILES = ("adapter_config.json", "tokenizer_config.json", "scheduler_config.json")
# Any program may have a config.json. These show that from_pretrained is meant to read it.
_MARKS = re.compile(rb'"(model_type|architectures|_class_name)"|^version https://git-lfs|^$')
_RESTORE = "Correct the file, or download or save it again."


class UnreadableConfig(Facts):
    """from_pretrained cannot read `file`. `detail` is the parser's or the reader's own error."""

    rules = ("unreadable-config",)
    file: str
    detail: str

    def words(self, reader: Reader) -> Words:
        return Words(
            f"{self.file} cannot be read: {self.detail.rstrip('.')}. from_pretrained fails.",
            _RESTORE,
        )


class Mistyped(NamedTuple):
    field: str
    # As JSON.
    value: str
    expected: str


class MistypedFields(Facts):
    """Fields of the config `file` have values of a type that from_pretrained cannot use."""

    rules = ("unreadable-config",)
    file: str
    mistyped: tuple[Mistyped, ...]

    def words(self, reader: Reader) -> Words:
        wrong = (f"`{m.field}` is {m.value} and must be {m.expected}" for m in self.mistyped)
        return Words(f"In {self.file}, {list_text(wrong)}. from_pretrained fails.", _RESTORE)


class ConfigEncoding(Facts):
    """`file` is JSON in `encoding`, and from_pretrained reads only plain UTF-8."""

    rules = ("unreadable-config",)
    file: str
    encoding: str

    def words(self, reader: Reader) -> Words:
        how = "opens with a byte order mark" if self.encoding == "utf-8-sig" else "is not in UTF-8"
        return Words(
            f"{self.file} {how}, so from_pretrained fails to decode it.",
            "`fix` writes it as plain UTF-8.",
        )


def check(subject: Subject) -> Iterator[Diagnosis]:
    checkpoint = subject.checkpoint
    for part in checkpoint.bundle.parts if checkpoint.bundle else ():
        try:
            yield from _problems(checkpoint, part)
        except (TextError, ReadError) as error:
            yield _unreadable(part, str(error))


def _problems(checkpoint: Checkpoint, part: Part) -> Iterator[Diagnosis]:
    from checkpoint_doctor.bundles.pretrained.components import INDEXES, components_in
    from checkpoint_doctor.bundles.pretrained.field_types import mistyped_fields
    from checkpoint_doctor.bundles.pretrained.models import files_beside
    from checkpoint_doctor.bundles.pretrained.tokens import read_tokenizer

    name = posixpath.basename(part.name)
    if name == "tokenizer.json":
        if isinstance(problem := read_tokenizer(part), str):
            yield _unreadable(part, problem)
    elif name == "config.json":
        opening = part.source().read(0, 1 << 20).replace(b"\0", b"")
        if not (files_beside(checkpoint, part) and _MARKS.search(opening)):
            return
        if wrong := tuple(
            Mistyped(field, shorten(json.dumps(value), 40), wanted)
            for field, value, wanted in mistyped_fields(part.settings())
        ):
            facts = MistypedFields(file=part.name, mistyped=wrong)
            yield Diagnosis(Severity.ERROR, Side.FILE, (), facts=facts)
    elif name in INDEXES and part.role is Role.CONFIG:
        components_in(name, part.source())
    elif name in _LIBRARY_FILES:
        part.settings()
    else:
        return
    if (encoding := json.detect_encoding(part.source().read(0, 4))) != "utf-8":
        yield Diagnosis(
            Severity.ERROR,
            Side.FILE,
            (),
            facts=ConfigEncoding(file=part.name, encoding=encoding),
            repair=safe(f"wrote {part.name} as plain UTF-8", [configure(part.name, {})]),
        )


def _unreadable(part: Part, problem: str) -> Diagnosis:
    facts = UnreadableConfig(file=part.name, detail=problem)
    return Diagnosis(Severity.ERROR, Side.FILE, (), facts=facts)


RULE = Rule(
    "unreadable-config",
    check,
    summary="A model's config or tokenizer is not JSON that its library can read",
    symptoms=("is not a valid json file",),
)
