"""Names that send a loader the wrong way."""

from collections.abc import Iterator

from checkpoint_doctor.core.findings import Severity, Side
from checkpoint_doctor.core.steps import (
    REWRITE,
    safe,
)
from checkpoint_doctor.core.suffixes import format_named_by, suffix_misleads
from checkpoint_doctor.core.text import list_text
from checkpoint_doctor.rules.interface import Diagnosis, Rule, Subject

_SYMPTOMS = {
    "safetensors": 'torch.load and safetensors both fail with "Error while deserializing header"',
    "torch": 'torch.load fails with "invalid load key" or "Weights only load failed"',
}


def check(subject: Subject) -> Iterator[Diagnosis]:
    checkpoint = subject.checkpoint
    files = checkpoint.folder.shards if checkpoint.folder else {checkpoint.path: checkpoint}
    wrong = [name for name, f in files.items() if f.tensors and suffix_misleads(name, f.format)]
    if wrong:
        promised = format_named_by(wrong[0]) or ""
        whose = f" of {list_text(wrong)}" if checkpoint.folder else ""
        yield Diagnosis(
            Severity.WARNING,
            Side.FILE,
            (),
            f"The suffix{whose} promises {promised}, but the content is {files[wrong[0]].format}. "
            f"Under this name, {_SYMPTOMS.get(promised, 'its loader fails')}.",
            "Rename the file. Or `fix` converts it to what the suffix of the output names.",
            safe("made the content agree with the suffix", [REWRITE] if whose else ()),
        )


RULE = Rule(
    "wrong-suffix",
    check,
    summary="The file's suffix names another format than its content",
    what="ckpt-doctor goes by content, but loaders go by name. `torch.load` takes any path ending "
    "in `.safetensors` for that format, and everything else for its own.",
    consequence="Loading fails with an error that suggests a damaged file.",
    example='torch.save(state, "model.safetensors")',
    repair="Safe: the output gets the format that its suffix names. Renaming the file works too.",
    symptoms=("header too large", "headertoolarge", "invalid load key"),
)
