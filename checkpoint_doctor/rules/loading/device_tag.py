"""Tensors that will be loaded onto an accelerator."""

from collections.abc import Iterator

from checkpoint_doctor.core.device_tags import is_known_tag
from checkpoint_doctor.core.findings import Severity, Side
from checkpoint_doctor.core.text import list_text
from checkpoint_doctor.core.ways import Way
from checkpoint_doctor.rules.interface import Diagnosis, Rule, Subject, keys_of

_RETAG = 'Load with map_location="cpu", or rewrite the tags with `fix --map-location cpu`.'
_WAYS = (Way(("--map-location", "cpu")),)


def check(subject: Subject) -> Iterator[Diagnosis]:
    tagged = [tensor for tensor in subject.tensors if tensor.device not in ("cpu", "meta")]
    tags = {item.device for item in tagged} | {s.device for s in subject.checkpoint.storages}
    if unknown := {tag for tag in tags if not is_known_tag(tag)}:
        yield Diagnosis(
            Severity.WARNING,
            Side.FILE,
            keys_of(tensor for tensor in tagged if tensor.device in unknown),
            f"Tagged for {list_text(f'`{tag}`' for tag in sorted(unknown))}, which torch does not "
            "know: the tag is damaged, or needs a plug-in. A bare torch.load fails with \"don't "
            'know how to restore data location".',
            _RETAG,
            ways=_WAYS,
        )
    if tensors := [tensor for tensor in tagged if tensor.device not in unknown]:
        yield Diagnosis(
            Severity.INFO,
            Side.FILE,
            keys_of(tensors),
            f"Tagged for {list_text(sorted({tensor.device for tensor in tensors}))}. Where there "
            'is no such device, a bare torch.load fails with "Attempting to deserialize object on '
            'a CUDA device" or the like.',
            _RETAG,
            ways=_WAYS,
        )


RULE = Rule(
    "device-tag",
    check,
    summary="Tensors are tagged for a GPU or another accelerator",
    symptoms=("attempting to deserialize object on", "don't know how to restore data location"),
)
