"""A checkpoint while it is being read. Only readers change one; all else gets it finished."""

from collections.abc import Iterable
from dataclasses import dataclass, field, fields

from checkpoint_doctor.core.defects import GET_A_NEW_COPY, Defect, Fault, Remedy
from checkpoint_doctor.core.findings import Severity
from checkpoint_doctor.core.index import (
    Checkpoint,
    Folder,
    Form,
    Group,
    Optimizer,
    PickleFacts,
    Storage,
    Tensor,
    View,
)
from checkpoint_doctor.core.source import ByteSource


@dataclass(slots=True, eq=False)
class Listing:
    """The fields are those of `Checkpoint`, which explains them."""

    format: str
    size_bytes: int = 0
    tensors: list[Tensor] = field(default_factory=list)
    storages: list[Storage] = field(default_factory=list)
    groups: dict[str, Group] = field(default_factory=dict)
    extras: dict[str, str] = field(default_factory=dict)
    metadata: dict[str, str] = field(default_factory=dict)
    optimizers: list[Optimizer] = field(default_factory=list)
    pickle: PickleFacts | None = None
    defects: list[Defect] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)
    placeholders: bool = False
    folder: Folder | None = None
    shadowed: list[Tensor] = field(default_factory=list)
    content: ByteSource | None = None
    neighbours: tuple[str, ...] = ()
    attachments: dict[str, Storage] = field(default_factory=dict)
    document: object = None

    def add(self, name: str, view: View, form: Form = Form.DENSE) -> Tensor:
        """Add a tensor that has a storage of its own, in a format without nesting."""
        tensor = Tensor(name, "", name, view, form)
        self.tensors.append(tensor)
        self.storages.extend(tensor.storages())
        if "" not in self.groups:
            self.groups[""] = Group("")
        return tensor

    def add_pickle(self, facts: PickleFacts | None) -> None:
        """Count one more pickle among those that loading the checkpoint would open."""
        if facts is not None:
            known = self.pickle or facts
            self.pickle = PickleFacts(
                max(known.protocol, facts.protocol),
                tuple(dict.fromkeys(known.globals + facts.globals)),
                tuple(dict.fromkeys(known.obstacles + facts.obstacles)),
            )

    def report(
        self,
        fault: Fault,
        template: str,
        hint: str = GET_A_NEW_COPY,
        keys: Iterable[str] = (),
        remedy: Remedy | None = Remedy.NONE,
        severity: Severity = Severity.ERROR,
        **measured: object,
    ) -> None:
        """Add a defect after which reading can go on."""
        defect = Defect(fault, template, hint, tuple(keys), remedy, severity, measured=measured)
        self.defects.append(defect)

    def finished(self) -> Checkpoint:
        return Checkpoint(**{each.name: getattr(self, each.name) for each in fields(self)})
