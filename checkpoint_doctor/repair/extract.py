"""Reduces an index to a plain state dict."""

from dataclasses import replace

from checkpoint_doctor.core.index import Checkpoint, Group, GroupKind, Tensor
from checkpoint_doctor.core.keys import is_module_state, is_under
from checkpoint_doctor.matching.weights import Weights
from checkpoint_doctor.repair.apply import derived


def as_state_dict(
    checkpoint: Checkpoint, tensors: dict[str, Tensor], source: Group | None = None
) -> Checkpoint:
    """Return a checkpoint of just these tensors, with `source`'s `_metadata` and module state."""
    source = source or Group("")
    others = {name: node for name, node in source.others.items() if is_module_state(name)}
    # `state_dict()` detaches a module's parameters.
    detach = source.kind is GroupKind.MODULE
    flat = [
        tensor
        if (tensor.key, tensor.group, detach) == (name, "", False)
        else derived(
            tensor, key=name, name=name, group="", requires_grad=tensor.requires_grad and not detach
        )
        for name, tensor in tensors.items()
    ]
    skipped = len(source.path) + bool(source.path)
    inner = [
        derived(tensor, key=tensor.key[skipped:], group=None)
        for tensor in (checkpoint.tensors if others else ())
        if is_under(tensor.key, source.path) and tensor.key[skipped:].partition("/")[0] in others
    ]
    return replace(
        checkpoint,
        tensors=flat + inner,
        groups={"": Group("", others=others, modules=source.modules)},
        extras=dict.fromkeys(others, "<module state>"),
        optimizers=[],
        pickle=None,
        attachments={},
        document=None,
        dropped=[],
    )


def extracted(checkpoint: Checkpoint, weights: Weights) -> Checkpoint:
    named = {name or "tensor": tensor for name, tensor in weights.tensors.items()}
    return as_state_dict(checkpoint, named, weights.group)


def left_out(before: Checkpoint, after: Checkpoint) -> list[str]:
    """Name, by their outermost entries, what extraction leaves behind."""
    kept = {tensor.origin or tensor for tensor in after.tensors}
    kept_paths = {t.group or "" for t in before.tensors if (t.origin or t) in kept}
    keys = [t.key for t in before.tensors if (t.origin or t) not in kept]
    keys += [key for key in before.extras if key.rpartition("/")[2] not in after.extras]
    keys += [name for name in before.attachments if name not in ("version", ".data/version")]

    def outermost(key: str) -> str:
        parts = key.split("/")
        paths = ("/".join(parts[: count + 1]) for count in range(len(parts)))
        return next((p for p in paths if not any(is_under(k, p) for k in kept_paths)), key)

    return list(dict.fromkeys(outermost(key) if key else before.extras[""] for key in keys))
