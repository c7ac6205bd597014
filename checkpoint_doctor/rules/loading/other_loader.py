"""Archives that look like torch.save's but need another loader."""

from collections.abc import Iterator
from typing import TYPE_CHECKING

from checkpoint_doctor.core.facts import Facts, Reader, Words
from checkpoint_doctor.core.findings import Severity, Side
from checkpoint_doctor.core.index import Form
from checkpoint_doctor.core.text import list_text
from checkpoint_doctor.rules.interface import Diagnosis, Rule, Subject, keys_of

if TYPE_CHECKING:
    from checkpoint_doctor.formats.interface import Format

_SAFETENSORS_LOADERS = ("load_file", "safe_open")


class DtypesTorchLacks(Facts):
    """These tensors have dtypes that torch has not, so `loader` fails on the whole file."""

    rules = ("other-loader",)
    dtypes: tuple[str, ...]
    loader: str

    def words(self, reader: Reader) -> Words:
        return Words(
            f"torch has no dtype for these {list_text(self.dtypes)} tensors. {self.loader} fails "
            "on the whole file.",
            "Open it with the program that wrote it, or leave these tensors out with `fix --drop`.",
        )


class OwnLoader(Facts):
    """The file is `content`, which `loader` opens. `tried` is the loader that a program called."""

    rules = ("other-loader",)
    told_apart_by = ("loader", "tried")
    content: str
    loader: str
    tried: str | None

    def words(self, reader: Reader) -> Words:
        if self.tried == "torch.jit.load":
            return Words(
                "torch.jit.load, like torch::jit::load in C++, needs a TorchScript archive, which "
                f"has the model's code. This file is {self.content}, which {self.loader} opens.",
                "Build the model in Python, load these weights into it, and export it with "
                '`torch.jit.script(model).save("scripted.pt")`, or with torch.jit.trace.',
            )
        if self.tried in _SAFETENSORS_LOADERS:
            return Words(
                f"{self.tried} reads only safetensors. This file is {self.content}, which "
                f"{self.loader} opens.",
                "`fix --extract --out weights.safetensors` converts it.",
            )
        return Words(
            f"This is {self.content}. It opens with {self.loader}, not with a default torch.load.",
            "`fix --extract --out weights.pt` writes a plain state dict.",
        )


def check(subject: Subject) -> Iterator[Diagnosis]:
    foreign = [tensor for tensor in subject.tensors if tensor.form is Form.FOREIGN]
    if foreign and subject.format.gives == "tensors":
        dtypes = tuple(sorted({tensor.view.dtype.name for tensor in foreign}))
        lacking = DtypesTorchLacks(dtypes=dtypes, loader=subject.format.loader)
        yield Diagnosis(Severity.WARNING, Side.FILE, keys_of(foreign), facts=lacking)
    kind, loader = subject.format.described_as, subject.format.loader
    if kind is not None and subject.checkpoint.tensors:
        facts = OwnLoader(content=kind, loader=loader, tried=None)
        yield Diagnosis(Severity.INFO, Side.FILE, (), facts=facts)


def misapplied(loader: str, actual: "Format", path: str) -> Diagnosis | None:
    """Say why a program's loader cannot open an intact file of this format."""
    # A file that is only named as safetensors is `wrong-suffix`'s.
    is_safetensors = actual.name == "safetensors" or path.endswith(".safetensors")
    if (loader == "torch.jit.load" and not actual.is_program) or (
        loader in _SAFETENSORS_LOADERS and not is_safetensors
    ):
        content = actual.name
    elif loader == "torch.load" and actual.described_as is not None:
        content = actual.described_as
    else:
        return None
    facts = OwnLoader(content=content, loader=actual.loader, tried=loader)
    return Diagnosis(Severity.ERROR, Side.PAIR, (), facts=facts)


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
