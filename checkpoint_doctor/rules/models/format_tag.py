"""Safetensors files of a transformers model that do not say which framework wrote them."""

from collections.abc import Iterator

from checkpoint_doctor.core.facts import Facts, Reader, Words
from checkpoint_doctor.core.findings import Severity, Side
from checkpoint_doctor.core.steps import REWRITE, Action, Step, safe
from checkpoint_doctor.core.text import list_text
from checkpoint_doctor.rules.interface import Diagnosis, Rule, Subject

_ACCEPTED = ("pt", "tf", "flax", "mlx")
_TAG = Step(Action.SET_METADATA, arguments=(("format", "pt"),))


class NoFormatTag(Facts):
    """The metadata of these safetensors files has no `format` that transformers knows."""

    rules = ("format-tag",)
    files: tuple[str, ...]

    def words(self, reader: Reader) -> Words:
        return Words(
            f"The metadata of {list_text(self.files)} has no `format` that transformers knows. "
            "transformers 5 loads the model; most releases of transformers 4 refuse it.",
            '`fix` adds the tag. When saving, pass metadata={"format": "pt"} to save_file.',
        )


def check(subject: Subject) -> Iterator[Diagnosis]:
    checkpoint = subject.checkpoint
    if checkpoint.bundle is None or not subject.format.keeps_metadata:
        return
    from checkpoint_doctor.bundles.pretrained.models import models_in

    untagged = [
        name
        for model in models_in(checkpoint)
        for name, file in model.files.items()
        if model.is_transformers and file.format == "safetensors" and file.tensors
        if file.metadata.get("format") not in _ACCEPTED
    ]
    if untagged:
        step = REWRITE if checkpoint.metadata.get("format") in _ACCEPTED else _TAG
        yield Diagnosis(
            # With a model, its own loader was asked.
            Severity.INFO if subject.fit else Severity.WARNING,
            Side.FILE,
            (),
            facts=NoFormatTag(files=tuple(untagged)),
            repair=safe("tagged as `format: pt`", [step]),
        )


RULE = Rule(
    "format-tag",
    check,
    summary="A transformers model's safetensors file lacks its `format` tag",
    symptoms=("does not contain the valid metadata", "incompatible safetensors file"),
)
