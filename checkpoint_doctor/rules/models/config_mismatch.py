"""A config.json that describes another model than the weights beside it."""

import re
from collections.abc import Iterator
from typing import TYPE_CHECKING, NamedTuple

from checkpoint_doctor.core.facts import Facts, Reader, Words
from checkpoint_doctor.core.findings import Safety, Severity, Side
from checkpoint_doctor.core.index import Bundle
from checkpoint_doctor.core.steps import configure, guess, safe
from checkpoint_doctor.core.text import list_text
from checkpoint_doctor.rules.interface import Diagnosis, Rule, Subject, keys_of

if TYPE_CHECKING:
    from checkpoint_doctor.bundles.pretrained.models import Pretrained
    from checkpoint_doctor.bundles.pretrained.sizes import Conflict, Section

_RESTORE = "Restore the config that was saved with these weights."
_WIDTHS = ("hidden_size", "n_embd", "dim", "d_model")
_TOKENIZER = re.compile(r"(tokenizer|spiece|sentencepiece)[^/]*$")


class Size(NamedTuple):
    field: str
    stated: int
    found: int


class ConfigSizes(Facts):
    """The config `file` states other sizes than the weights have."""

    rules = ("config-mismatch",)
    told_apart_by = ("repair",)
    file: str
    sizes: tuple[Size, ...]
    # The rows that the token ids need, where the weights have fewer.
    needed_rows: int | None
    repair: Safety | None

    def words(self, reader: Reader) -> Words:
        sizes = (
            f"{stated} labels in `{field}`, where the weights have {found}"
            if field == "id2label"
            else f"`{field}` {stated}, where the weights have {found}"
            for field, stated, found in self.sizes
        )
        hint = _RESTORE
        if self.needed_rows is not None:
            hint = (
                f"Token ids need {self.needed_rows:,} rows, so the field cannot be lowered. Use "
                "weights, a config and a tokenizer that were saved together."
            )
        elif self.repair is Safety.SAFE:
            hint = "`fix` writes the size of the weights into the config."
        elif self.repair is Safety.UNSAFE:
            hint += " `fix --unsafe` makes the sizes agree, but corrects no other field."
        return Words(f"{self.file} has {'; and '.join(sizes)}. from_pretrained fails.", hint)


class ConfigDepth(Facts):
    """The config `file` states another number of layers than the weights have."""

    rules = ("config-mismatch",)
    file: str
    depth: Size
    lacks_layers: bool
    can_correct: bool

    def words(self, reader: Reader) -> Words:
        field, stated, found = self.depth
        effect = "leaves the absent ones random" if self.lacks_layers else "skips the others"
        correct = " If the weights are complete, `fix --unsafe` corrects the field."
        return Words(
            f"{self.file} has `{field}` {stated}, where the weights have {found} layers. "
            f"from_pretrained {effect}.",
            _RESTORE + correct if self.can_correct else _RESTORE,
        )


def check(subject: Subject) -> Iterator[Diagnosis]:
    if subject.checkpoint.bundle is None or _does_not_fit_the_model(subject):
        return
    from checkpoint_doctor.bundles.pretrained import models, sizes

    chosen = set(subject.tensors)
    for model in models.models_in(subject.checkpoint):
        if (section := sizes.known_section(model)) is None:
            continue
        conflicts = [*sizes.size_conflicts(model, section), sizes.label_conflict(model)]
        if relevant := [c for c in conflicts if c and not chosen.isdisjoint(c.tensors)]:
            yield _sizes(model, section, relevant, _tokens(subject.checkpoint.bundle, model))
        # The layers of a lost shard are reported as damage.
        if not subject.checkpoint.defects and len(chosen) == len(subject.checkpoint.tensors):
            yield from _depth(model, section)


def _does_not_fit_the_model(subject: Subject) -> bool:
    """The findings about the fit then give more detail."""
    fit = subject.fit
    return fit is not None and bool(fit.trial.mismatched or fit.trial.missing)


def _tokens(bundle: Bundle, model: "Pretrained") -> int | None:
    """Return how many rows the tokenizer needs: None without one, and 0 if it cannot be read."""
    from checkpoint_doctor.bundles.pretrained.tokens import vocabulary_in

    folder = model.folder.replace("text_encoder", "tokenizer")
    if vocabulary := vocabulary_in(bundle, folder):
        return vocabulary.size
    names = (part.name for part in bundle.parts if part.folder == folder)
    return 0 if any(_TOKENIZER.search(name) for name in names) else None


def _sizes(
    model: "Pretrained", section: "Section", conflicts: list["Conflict"], tokens: int | None
) -> Diagnosis:
    from checkpoint_doctor.bundles.pretrained.sizes import numbered_labels

    file, repair = model.config.name, None
    sizes = tuple(
        Size(c.field if c.field == "id2label" else section.prefix + c.field, c.stated, c.found)
        for c in conflicts
    )
    rows = next((c.found for c in conflicts if c.field == "vocab_size"), None)
    pad = section.settings.get("pad_token_id")
    needed = max(tokens or 0, pad + 1 if type(pad) is int else 0)
    lacks_rows = rows is not None and rows < needed
    if not lacks_rows and all(conflict.settles for conflict in conflicts):
        fields: dict[str, object] = {}
        for c in conflicts:
            is_labels = c.field == "id2label"
            fields |= numbered_labels(c.found) if is_labels else {section.prefix + c.field: c.found}
        settings = list_text(f"{section.prefix}{c.field} to {c.found}" for c in conflicts)
        # Several wrong sizes mean another model's config, whose other fields may be wrong too.
        is_alone = len(conflicts) == 1 and _is_proved(conflicts[0], section, tokens)
        repair = (safe if is_alone else guess)(
            f"set {settings} in {file}", [configure(file, fields)]
        )
    return Diagnosis(
        Severity.ERROR,
        Side.FILE,
        keys_of(dict.fromkeys(tensor for c in conflicts for tensor in c.tensors)),
        repair=repair,
        facts=ConfigSizes(
            file=file,
            sizes=sizes,
            needed_rows=needed if lacks_rows else None,
            repair=repair.safety if repair else None,
        ),
    )


def _is_proved(conflict: "Conflict", section: "Section", tokens: int | None) -> bool:
    """Tell whether the size of the weights is all that it takes to compute as they did."""
    field = conflict.field
    if field == "vocab_size":
        # A tokenizer that suits the config says that the weights may be another model's.
        return tokens in (None, conflict.found) or (tokens or 0) > conflict.stated
    if field in _WIDTHS:
        # Unless their size is stated, the heads share the width, and no shape shows their number.
        return bool(section.settings.get("head_dim") or section.settings.get("d_kv"))
    # Fewer and wider heads have the same shapes, and compute something else.
    return "head" not in field and field != "d_kv"


def _depth(model: "Pretrained", section: "Section") -> Iterator[Diagnosis]:
    from checkpoint_doctor.bundles.pretrained.sizes import blocks_of

    blocks, stated = blocks_of(section), section.settings.get(section.family.depth)
    if not blocks or type(stated) is not int:
        return
    file, field = model.config.name, section.prefix + section.family.depth
    surplus = [
        tensor for number, tensors in blocks.items() if number >= stated for tensor in tensors
    ]
    lacks_layers = sum(number < stated for number in blocks) < stated
    if not lacks_layers and not surplus:
        return
    repair = None
    # `layer_types` has an entry for each layer, which the weights cannot tell.
    if len(blocks) == max(blocks) + 1 and not section.settings.get("layer_types"):
        steps = [configure(file, {field: len(blocks)})]
        repair = guess(f"set {field} to {len(blocks)} in {file}", steps)
    facts = ConfigDepth(
        file=file,
        depth=Size(field, stated, len(blocks)),
        lacks_layers=lacks_layers,
        can_correct=repair is not None,
    )
    severity = Severity.ERROR if lacks_layers else Severity.WARNING
    yield Diagnosis(severity, Side.FILE, keys_of(surplus), repair=repair, facts=facts)


RULE = Rule(
    "config-mismatch",
    check,
    summary="config.json states other sizes than the weights have",
    symptoms=("ignore_mismatched_sizes",),
)
