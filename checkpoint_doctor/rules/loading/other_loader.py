"""Archives that look like torch.save's but need another loader."""

from collections.abc import Iterator
from typing import TYPE_CHECKING

from checkpoint_doctor.core.findings import Severity, Side
from checkpoint_doctor.core.index import Form
from checkpoint_doctor.core.text import list_text
from checkpoint_doctor.rules.interface import Diagnosis, Rule, Subject, keys_of

if TYPE_CHECKING:
    from checkpoint_doctor.formats.interface import Format


def check(subject: Subject) -> Iterator[Diagnosis]:
    foreign = [tensor for tensor in subject.tensors if tensor.form is Form.FOREIGN]
    if foreign and subject.format.gives == "tensors":
        dtypes = list_text(sorted({tensor.view.dtype.name for tensor in foreign}))
        yield Diagnosis(
            Severity.WARNING,
            Side.FILE,
            keys_of(foreign),
            f"torch has no dtype for these {dtypes} tensors: it has no six-bit floats, and keeps "
            f"four-bit ones in pairs along a row. {subject.format.loader} fails on the whole file.",
            "Open it with the program that wrote it, or leave these tensors out with `fix --drop`.",
        )
    kind, loader = subject.format.surprise, subject.format.loader
    if kind is not None and subject.checkpoint.tensors:
        yield Diagnosis(
            Severity.INFO,
            Side.FILE,
            (),
            f"This is {kind}. It opens with {loader}, not with a default torch.load.",
            "`fix --extract --out weights.pt` writes a plain state dict.",
        )


def misapplied(loader: str, own: "Format") -> Diagnosis | None:
    """Say why a program's loader cannot open an intact file of this format."""
    if loader == "torch.jit.load" and not own.is_program:
        message = (
            f"torch.jit.load, like torch::jit::load in C++, needs a TorchScript archive, which has "
            f"the model's code. This file is {own.name}, which {own.loader} opens."
        )
        hint = (
            "Build the model in Python, load these weights into it, and export it with "
            '`torch.jit.script(model).save("scripted.pt")`, or with torch.jit.trace.'
        )
    elif loader == "torch.load" and own.surprise is not None:
        message = f"This is {own.surprise}, which this torch.load does not open."
        hint = f"Open it with {own.loader}. Or `fix --extract` writes a plain state dict."
    else:
        return None
    return Diagnosis(Severity.ERROR, Side.PAIR, (), message, hint)


RULE = Rule(
    "other-loader",
    check,
    summary="The file needs another loader than torch.load",
    symptoms=(
        "with torchscript archives",
        "constants.pkl",
        "failed locating file constants",
        "recursivescriptmodule",
    ),
)
