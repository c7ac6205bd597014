"""Tensors that will be loaded onto an accelerator."""

from collections.abc import Iterator

from checkpoint_doctor.core.findings import Severity, Side
from checkpoint_doctor.core.text import list_text
from checkpoint_doctor.rules.interface import Diagnosis, Rule, Subject, keys_of


def check(subject: Subject) -> Iterator[Diagnosis]:
    tensors = [tensor for tensor in subject.tensors if tensor.device not in ("cpu", "meta")]
    if tensors:
        yield Diagnosis(
            Severity.INFO,
            Side.FILE,
            keys_of(tensors),
            f"Tagged for {list_text(sorted({tensor.device for tensor in tensors}))}. Where there "
            'is no such device, a bare torch.load fails with "Attempting to deserialize object on '
            'a CUDA device" or the like.',
            'Load with map_location="cpu", or rewrite the tags with `fix --map-location cpu`.',
        )


RULE = Rule(
    "device-tag",
    check,
    summary="Tensors are tagged for a GPU or another accelerator",
    what="torch.save records each storage's device, and torch.load puts it back there.",
    consequence="A bare `torch.load` fails on a machine without that device.",
    example='torch.load("gpu.pt", map_location="cpu")',
    repair="On request: `fix --map-location cpu` rewrites the tags and nothing else.",
    symptoms=("attempting to deserialize object on", "don't know how to restore data location"),
)
