"""Tensors that will be loaded onto an accelerator."""

from collections.abc import Iterator

from checkpoint_doctor.core.device_tags import is_known_tag
from checkpoint_doctor.core.facts import Facts, Reader, Words
from checkpoint_doctor.core.findings import Severity, Side
from checkpoint_doctor.core.text import list_text
from checkpoint_doctor.core.ways import Way
from checkpoint_doctor.rules.interface import Diagnosis, Rule, Subject, keys_of

_RETAG = 'Load with map_location="cpu", or rewrite the tags with `fix --map-location cpu`.'
_WAYS = (Way(map_location="cpu"),)


class DeviceTags(Facts):
    """Tensors are tagged for these devices. There are none to name if a stream was read."""

    rules = ("device-tag",)
    devices: tuple[str, ...]
    # Whether torch knows such a kind of device.
    are_known: bool

    def words(self, reader: Reader) -> Words:
        if self.are_known:
            message = (
                f"Tagged for {list_text(self.devices) or 'a GPU'}. Where there is no such device, "
                "torch.load fails without map_location."
            )
        else:
            tags = list_text(f"`{tag}`" for tag in self.devices)
            message = f"Tagged for {tags}, which torch does not know. A bare torch.load fails."
        return Words(message, _RETAG)


def check(subject: Subject) -> Iterator[Diagnosis]:
    tagged = [tensor for tensor in subject.tensors if tensor.device not in ("cpu", "meta")]
    tags = {item.device for item in tagged} | {s.device for s in subject.checkpoint.storages}
    if unknown := {tag for tag in tags if not is_known_tag(tag)}:
        yield Diagnosis(
            Severity.WARNING,
            Side.FILE,
            keys_of(tensor for tensor in tagged if tensor.device in unknown),
            facts=DeviceTags(devices=tuple(sorted(unknown)), are_known=False),
            ways=_WAYS,
        )
    if tensors := [tensor for tensor in tagged if tensor.device not in unknown]:
        yield Diagnosis(
            Severity.INFO,
            Side.FILE,
            keys_of(tensors),
            facts=DeviceTags(devices=tuple(sorted({t.device for t in tensors})), are_known=True),
            ways=_WAYS,
        )


RULE = Rule(
    "device-tag",
    check,
    summary="Tensors are tagged for a GPU or another accelerator",
    symptoms=("attempting to deserialize object on", "don't know how to restore data location"),
)
