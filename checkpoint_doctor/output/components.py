"""Splits a planned pipeline into its components, each to be laid out like any model folder."""

from collections.abc import Iterator
from dataclasses import replace

from checkpoint_doctor.core.errors import DoctorError
from checkpoint_doctor.core.index import Checkpoint, Tensor
from checkpoint_doctor.formats.registry import FORMATS


def planned_components(
    planned: Checkpoint, source: Checkpoint
) -> Iterator[tuple[str, Checkpoint, Checkpoint]]:
    """Yield each component's folder, what is planned for it, and what it was."""
    assert source.folder is not None
    components, unchanged = source.folder.components, set(source.tensors)
    homeless = [tensor.key for tensor in planned.tensors if tensor.group not in components]
    emptied = components.keys() - {tensor.group for tensor in planned.tensors}
    if homeless or emptied:
        problem = (
            f"{homeless[0]} is in no component" if homeless else f"{min(emptied)} has no weights"
        )
        raise DoctorError(
            f"{source.path}: the result would not be a pipeline, since {problem}. Nothing was "
            "written. Give one component's folder as the input, or name a file as the output."
        )
    for name, old in components.items():
        before = {tensor.name: tensor for tensor in old.tensors}
        tensors = [
            before[tensor.name] if tensor in unchanged else _on_its_own(tensor, name)
            for tensor in planned.tensors
            if tensor.group == name
        ]
        form = old.format if planned.format == source.format else planned.format
        metadata = dict(old.metadata) if FORMATS[form].keeps_metadata else {}
        if FORMATS[form].keeps_metadata and "format" in planned.metadata:
            metadata["format"] = planned.metadata["format"]
        yield (
            name,
            replace(old, format=form, tensors=tensors, metadata=metadata, document=None),
            old,
        )


def _on_its_own(tensor: Tensor, folder: str) -> Tensor:
    shard = tensor.shard and tensor.shard.removeprefix(f"{folder}/")
    return replace(tensor, key=tensor.name, group="", shard=shard)
