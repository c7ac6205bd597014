"""Names that send a loader the wrong way."""

from collections.abc import Iterator

from checkpoint_doctor.core.findings import Severity, Side
from checkpoint_doctor.core.suffixes import format_named_by, suffix_misleads
from checkpoint_doctor.rules.interface import Diagnosis, Rule, Subject, safe


def check(subject: Subject) -> Iterator[Diagnosis]:
    checkpoint = subject.checkpoint
    if (
        checkpoint.folder is None
        and checkpoint.tensors
        and suffix_misleads(checkpoint.path, checkpoint.format)
    ):
        promised = format_named_by(checkpoint.path)
        symptom = {
            "safetensors": 'torch.load and safetensors both fail with "Error while deserializing '
            'header"',
            "torch": 'torch.load fails with "invalid load key" or "Weights only load failed"',
            "npz": "numpy.load fails, or finds no arrays",
        }[promised or ""]
        yield Diagnosis(
            Severity.WARNING,
            Side.FILE,
            (),
            f"The suffix promises {promised}, but the content is {checkpoint.format}, which opens "
            f"with {subject.loader}. Under this name, {symptom}.",
            "Rename the file. Or `fix` converts it to what the suffix of the output names.",
            safe("made the content agree with the suffix", ()),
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
