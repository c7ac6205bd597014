"""Looks things up in what a training checkpoint holds besides its weights."""

from collections.abc import Iterator

from checkpoint_doctor.core.bundle import Role
from checkpoint_doctor.core.index import Checkpoint, Part


def parts_of(checkpoint: Checkpoint, role: Role) -> list[Part]:
    return checkpoint.bundle.having(role) if checkpoint.bundle else []


def intact(checkpoint: Checkpoint, role: Role) -> Iterator[tuple[str, Checkpoint]]:
    """A damaged part has findings of its own."""
    read = ((part.name, part.checkpoint()) for part in parts_of(checkpoint, role))
    return ((name, part) for name, part in read if not any(d.remedy for d in part.defects))
