"""A pipeline that lacks what its index names."""

import posixpath
from collections.abc import Iterator
from typing import TYPE_CHECKING

from checkpoint_doctor.core.bundle import Role
from checkpoint_doctor.core.errors import ReadError
from checkpoint_doctor.core.facts import Facts, Reader, Words
from checkpoint_doctor.core.findings import Severity, Side
from checkpoint_doctor.core.index import Checkpoint
from checkpoint_doctor.core.jsontext import TextError
from checkpoint_doctor.core.text import shorten
from checkpoint_doctor.rules.interface import Diagnosis, Rule, Subject

if TYPE_CHECKING:
    from checkpoint_doctor.bundles.pretrained.components import Component


class MissingComponent(Facts):
    """The index `file` names a `component` in `folder`, which has no `lacks`."""

    rules = ("missing-component",)
    told_apart_by = ("folder", "lacks")
    file: str
    component: str
    folder: str
    # "files", "weights", or the name of its config.
    lacks: str

    def words(self, reader: Reader) -> Words:
        where = shorten(self.folder, 100) or "the folder itself"
        return Words(
            f"{self.file} names a {shorten(self.component, 100)} in {where}, which has no "
            f"{self.lacks}. Loading fails.",
            "Download or save that component again.",
        )


def check(subject: Subject) -> Iterator[Diagnosis]:
    if (bundle := subject.checkpoint.bundle) is None:
        return
    from checkpoint_doctor.bundles.pretrained.components import INDEXES, components_in

    for index in (part for part in bundle.having(Role.CONFIG) if part.name in INDEXES):
        try:
            components = components_in(index.name, index.source())
        except (TextError, ReadError):
            # `unreadable-config` reports it.
            continue
        for component in components:
            if lack := _lack(subject.checkpoint, component):
                facts = MissingComponent(
                    file=index.name, component=component.kind, folder=component.folder, lacks=lack
                )
                yield Diagnosis(Severity.ERROR, Side.FILE, (), facts=facts)


def _lack(checkpoint: Checkpoint, component: "Component") -> str | None:
    assert checkpoint.bundle is not None
    parts = [part for part in checkpoint.bundle.parts if part.folder == component.folder]
    names = {posixpath.basename(part.name) for part in parts}
    shards = checkpoint.folder.shards if checkpoint.folder else {}
    has_weights = any(posixpath.dirname(name) == component.folder for name in shards) or any(
        part.role in (Role.COMPONENT, Role.INDEX) for part in parts
    )
    is_diffusers = component.has_weights is None
    if not (parts or has_weights):
        return None if component.is_optional else "files"
    if not has_weights and ("config.json" in names if is_diffusers else component.has_weights):
        return "weights"
    config = "config.json" if is_diffusers and has_weights else component.config
    is_foreign = any(part.role is Role.COMPONENT for part in parts)
    return config if config and config not in names and not is_foreign else None


RULE = Rule(
    "missing-component",
    check,
    summary="A pipeline lacks a component that its index names",
    symptoms=("no file named diffusion_pytorch_model",),
)
