"""`tie_word_embeddings` against what the weights hold."""

from collections.abc import Iterator
from typing import TYPE_CHECKING

from checkpoint_doctor.core.facts import Facts, Reader, Words
from checkpoint_doctor.core.findings import Severity, Side
from checkpoint_doctor.core.steps import configure, guess, safe
from checkpoint_doctor.rules.interface import Diagnosis, Rule, Subject

if TYPE_CHECKING:
    from checkpoint_doctor.bundles.pretrained.models import Pretrained

_FIELD = "tie_word_embeddings"


class ConfigTie(Facts):
    """`file` ties two tensors that differ or, without `is_tied`, unties a head that is absent."""

    rules = ("config-tie",)
    file: str
    is_tied: bool
    can_correct: bool

    def words(self, reader: Reader) -> Words:
        if not self.is_tied:
            return Words(
                f"{self.file} has `{_FIELD}` false, but the weights have no output layer. "
                "from_pretrained leaves it at random values.",
                "If the model was trained with the two tied, `fix --unsafe` sets the field to "
                "true. Otherwise save the model again, with its head.",
            )
        return Words(
            f"{self.file} has `{_FIELD}` true, but the output layer and the embedding differ. "
            "transformers 5 keeps both, with a warning; transformers 4 loses one of them.",
            f"`fix` sets `{_FIELD}` to false."
            if self.can_correct
            else f"If `{_FIELD}` ties nothing else in this architecture, set it to false.",
        )


def check(subject: Subject) -> Iterator[Diagnosis]:
    checkpoint = subject.checkpoint
    if checkpoint.bundle is None or len(subject.tensors) < len(checkpoint.tensors):
        return
    from checkpoint_doctor.bundles.pretrained.models import models_in

    for model in models_in(checkpoint):
        # In T5 the field also decides whether the decoder's output is scaled.
        if len(model.embeddings()) != 1 or model.settings.get("is_encoder_decoder"):
            continue
        if model.settings.get(_FIELD) is True:
            yield from _two_tensors(subject, model)
        elif model.settings.get(_FIELD) is False and not (subject.fit or checkpoint.defects):
            yield from _no_head(model)


def _two_tensors(subject: Subject, model: "Pretrained") -> Iterator[Diagnosis]:
    from checkpoint_doctor.bundles.pretrained.sizes import known_section

    (embedding,), head, file = model.embeddings(), model.head(), model.config.name
    if head is None or subject.values is None or head.view.dtype is not embedding.view.dtype:
        return
    if subject.values.equal(head.view, embedding.view) is not False:
        return
    # In some architectures the field also ties whole blocks, which the file then holds only once.
    section = known_section(model)
    repair = None
    if section is not None and not section.prefix:
        repair = safe(f"set {_FIELD} to false in {file}", [configure(file, {_FIELD: False})])
    yield Diagnosis(
        # With a model, its own loader was asked, and what that gets wrong is another finding.
        Severity.INFO if subject.fit else Severity.WARNING,
        Side.FILE,
        (head.key, embedding.key),
        repair=repair,
        facts=ConfigTie(file=file, is_tied=True, can_correct=repair is not None),
    )


def _no_head(model: "Pretrained") -> Iterator[Diagnosis]:
    from checkpoint_doctor.bundles.pretrained.sizes import known_section

    section, file = known_section(model), model.config.name
    if section is None or "lm_head.weight" not in section.family.shapes:
        return
    has_head = any("lm_head." in name for name in model.tensors)
    if not has_head and model.architecture.endswith(("ForCausalLM", "LMHeadModel")):
        yield Diagnosis(
            Severity.ERROR,
            Side.FILE,
            ("lm_head.weight",),
            facts=ConfigTie(file=file, is_tied=False, can_correct=True),
            repair=guess(f"set {_FIELD} to true in {file}", [configure(file, {_FIELD: True})]),
        )


RULE = Rule(
    "config-tie",
    check,
    summary="The weights contradict `tie_word_embeddings`",
    symptoms=("tie_word_embeddings",),
)
