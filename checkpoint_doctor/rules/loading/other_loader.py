"""Archives that look like torch.save's but need another loader."""

from collections.abc import Iterator

from checkpoint_doctor.core.findings import Severity, Side
from checkpoint_doctor.rules.interface import Diagnosis, Rule, Subject

_KINDS = {
    "torchscript": "a TorchScript or LibTorch archive, with code that was not examined",
    "libtorch-pickle": "the output of LibTorch's pickle_save",
    "pt2": "a program saved by torch.export",
    "torchsharp": "in TorchSharp's own format",
    "torch-distributed": "a torch.distributed.checkpoint folder",
}


def check(subject: Subject) -> Iterator[Diagnosis]:
    kind = _KINDS.get(subject.checkpoint.format)
    if kind is not None and subject.checkpoint.tensors:
        yield Diagnosis(
            Severity.INFO,
            Side.FILE,
            (),
            f"This is {kind}. It opens with {subject.loader}, not with a default torch.load.",
            "`fix --extract --out weights.pt` writes a plain state dict.",
        )


RULE = Rule(
    "other-loader",
    check,
    summary="The file needs another loader than torch.load",
    what="TorchScript, LibTorch, torch.export, TorchSharp and distributed checkpoints each have "
    "their own loader, by which they are judged.",
    consequence="A default `torch.load` refuses them.",
    example='torch.jit.load("from_cpp.pt").state_dict()',
    repair="None is needed. `fix --extract` writes a state dict, and `fix --to` converts one back.",
    symptoms=(
        "with torchscript archives",
        "constants.pkl",
        "failed locating file constants",
        "recursivescriptmodule",
    ),
)
