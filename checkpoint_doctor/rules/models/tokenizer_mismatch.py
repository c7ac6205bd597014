"""A tokenizer with more tokens than the embedding has rows."""

import re
from collections.abc import Iterator
from typing import TYPE_CHECKING

from checkpoint_doctor.core.facts import Facts, Reader, Words
from checkpoint_doctor.core.findings import Severity, Side
from checkpoint_doctor.core.index import Tensor
from checkpoint_doctor.core.text import list_text, shorten
from checkpoint_doctor.rules.interface import Diagnosis, Rule, Subject, keys_of

if TYPE_CHECKING:
    from checkpoint_doctor.bundles.pretrained.models import Pretrained

_NOT_FOR_TEXT = re.compile(r"pos|patch|type|audio|vision|image|code|\.[0-9]+\.")
_GGUF_TOKENS = "tokenizer.ggml.tokens"


class TokensBeyondRows(Facts):
    """The tokenizer `file` has more tokens than the embedding has rows."""

    rules = ("tokenizer-mismatch",)
    file: str
    tokens: int
    rows: int
    # The added tokens that have no row.
    beyond: tuple[str, ...]

    def words(self, reader: Reader) -> Words:
        named = f", and none for {list_text(self.beyond)}" if self.beyond else ""
        return Words(
            f"{self.file} has {self.tokens:,} tokens, but the embedding has {self.rows:,} "
            f"rows{named}. The model loads, and fails when such a token comes up.",
            "Call model.resize_token_embeddings(len(tokenizer)) and train the new rows, or restore "
            "the tokenizer that the model was trained with.",
        )


class GgufTokens(Facts):
    """A GGUF file lists another number of tokens than its embedding has rows."""

    rules = ("tokenizer-mismatch",)
    told_apart_by = ("tokens", "rows")
    tokens: int
    rows: int

    def words(self, reader: Reader) -> Words:
        return Words(
            f"`{_GGUF_TOKENS}` has {self.tokens:,} tokens, but the embedding has {self.rows:,} "
            "rows. llama.cpp refuses the file.",
            "Make the original model's tokenizer, `vocab_size` and embedding agree, and convert it "
            "again. The converter pads the list of tokens up to `vocab_size`, but adds no rows.",
        )


def check(subject: Subject) -> Iterator[Diagnosis]:
    yield from _in_gguf(subject)
    if (bundle := subject.checkpoint.bundle) is None:
        return
    from checkpoint_doctor.bundles.pretrained.models import models_in
    from checkpoint_doctor.bundles.pretrained.tokens import vocabulary_in

    for model in models_in(subject.checkpoint):
        tables = model.embeddings() or _tables_by_size(model)
        if not model.is_transformers or set(subject.tensors).isdisjoint(tables):
            continue
        # A pipeline keeps text_encoder_2's tokenizer in tokenizer_2.
        vocabulary = vocabulary_in(bundle, model.folder.replace("text_encoder", "tokenizer"))
        # Some models embed text in a table of another name, or add a second for new tokens.
        rows = max(tensor.view.shape[0] for tensor in tables)
        further = [sum(t.view.shape[:1]) for n, t in model.tensors.items() if _may_embed(n)]
        if vocabulary is None or vocabulary.size <= rows + sum(further):
            continue
        beyond = [shorten(text, 40) for n, text in sorted(vocabulary.added.items()) if n >= rows]
        facts = TokensBeyondRows(
            file=vocabulary.file, tokens=vocabulary.size, rows=rows, beyond=tuple(beyond)
        )
        yield Diagnosis(Severity.ERROR, Side.FILE, keys_of(tables), facts=facts)


def _tables_by_size(model: "Pretrained") -> list[Tensor]:
    """Tell the embedding of an unknown architecture: it has a row for each of `vocab_size`."""
    size = model.settings.get("vocab_size")
    return [
        tensor
        for name, tensor in model.tensors.items()
        if len(tensor.view.shape) == 2 and tensor.view.shape[0] == size
        if "emb" in name.lower() and not _NOT_FOR_TEXT.search(name)
    ]


def _may_embed(name: str) -> bool:
    return bool(re.search(r"(text|additional)_emb|embed_(text|audio|vision)", name))


def _in_gguf(subject: Subject) -> Iterator[Diagnosis]:
    listed = re.fullmatch(
        r"<([0-9,]{1,25}) items?>", subject.checkpoint.metadata.get(_GGUF_TOKENS, "")
    )
    if listed is None or subject.format.name != "gguf":
        return
    count = int(listed[1].replace(",", "") or 0)
    tables = [t for t in subject.tensors if t.key == "token_embd.weight" and len(t.view.shape) == 2]
    if tables and (rows := tables[0].view.shape[0]) != count:
        facts = GgufTokens(tokens=count, rows=rows)
        yield Diagnosis(Severity.ERROR, Side.FILE, keys_of(tables), facts=facts)


RULE = Rule(
    "tokenizer-mismatch",
    check,
    summary="The tokenizer has tokens that the embedding has no rows for",
    symptoms=("index out of range in self", "token_embd.weight", "srcindex < srcselectdimsize"),
)
