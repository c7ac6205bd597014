"""Makes the calls that rebuild tensors."""

from dataclasses import replace

from checkpoint_doctor.core.index import Form, Storage, Tensor, View
from checkpoint_doctor.formats.pickled import recognise
from checkpoint_doctor.formats.pickled.storages import StorageUse, has_storage_class
from checkpoint_doctor.pickles.nodes import Call, Dict, Node, Persistent, named

ORDERED_DICT = named("collections.OrderedDict")
_V2 = named(f"{recognise.UTILS}tensor_v2")
_V3 = named(f"{recognise.UTILS}tensor_v3")


def plain_tensor(view: View, requires_grad: bool = False, hooks: Node = None) -> Call:
    typed = has_storage_class(view.dtype)
    storage = view.storage or Storage("", 0, view.dtype)
    use = Persistent(None, StorageUse(storage, view.dtype if typed else None))
    hooks = Call(ORDERED_DICT, ()) if hooks is None else hooks
    arguments = (use, view.offset_elements, view.shape, view.stride, requires_grad, hooks)
    tail: list[Node] = [] if typed else [named(f"torch.{view.dtype}")]
    flags = [item for name in ("conj", "neg") if getattr(view, name) for item in (name, True)]
    return Call(_V2 if typed else _V3, (*arguments, *tail, *([Dict(flags)] if flags else [])))


def is_bare_tensor(node: Node) -> bool:
    """Tell, quickly, whether this is a tensor as `plain_tensor` makes it, with no hooks."""
    if type(node) is not Call or node.path != _V2.path or node.steps:
        return False
    if type(node.arguments) is not tuple or len(node.arguments) != 6:
        return False
    hooks = node.arguments[5]
    return (
        type(hooks) is Call
        and hooks.path == ORDERED_DICT.path
        and not (hooks.steps or hooks.arguments)
    )


def with_view(node: Call, tensor: Tensor, device: str | None) -> Call:
    """Return a tensor's call with a new view or device, inside the same wrappers."""
    arguments = node.arguments
    if node.path in recognise.FROM_TYPE:
        inner = with_view(Call(arguments[0], arguments[2]), tensor, device)
        return replace(
            node, arguments=(inner.function, arguments[1], inner.arguments, arguments[3])
        )
    if node.path in recognise.PARAMETER:
        return replace(node, arguments=(with_view(arguments[0], tensor, device), *arguments[1:]))
    if node.path == recognise.ON_DEVICE:
        inner, dtype = with_view(arguments[0], tensor, device), named(f"torch.{tensor.view.dtype}")
        return replace(node, arguments=(inner, dtype, device or arguments[2], arguments[3]))
    if tensor.form is Form.DENSE:
        modern = node.path in (_V2.path, _V3.path)
        return plain_tensor(tensor.view, *(arguments[4:6] if modern else ()))
    if device is not None and node.path in _DEVICE_POSITIONS:
        at = _DEVICE_POSITIONS[node.path]
        return replace(node, arguments=(*arguments[:at], device, *arguments[at + 1 :]))
    return node


_DEVICE_POSITIONS = {recognise.WRAPPER: 6, f"{recognise.UTILS}device_tensor_from_numpy": 2}
