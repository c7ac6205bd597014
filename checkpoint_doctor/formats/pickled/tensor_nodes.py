"""Makes the calls that rebuild tensors."""

from dataclasses import replace

from checkpoint_doctor.core.index import Form, Storage, Tensor, View
from checkpoint_doctor.formats.pickled import recognise
from checkpoint_doctor.formats.pickled.slots import Slot
from checkpoint_doctor.formats.pickled.storages import StorageUse, has_storage_class, use_of
from checkpoint_doctor.pickles.nodes import CallNode, Dict, Node, Persistent, named

ORDERED_DICT = named("collections.OrderedDict")
_V2 = named(f"{recognise.UTILS}tensor_v2")
_V3 = named(f"{recognise.UTILS}tensor_v3")


def plain_tensor(
    view: View, requires_grad: bool = False, hooks: Node = None, tag: str | None = None
) -> CallNode:
    typed = has_storage_class(view.dtype)
    storage = view.storage or Storage("", 0, view.dtype)
    use = Persistent(None, StorageUse(storage, view.dtype if typed else None, tag=tag))
    hooks = CallNode(ORDERED_DICT, ()) if hooks is None else hooks
    arguments = (use, view.offset_elements, view.shape, view.stride, requires_grad, hooks)
    tail: list[Node] = [] if typed else [named(f"torch.{view.dtype}")]
    flags = [item for name in ("conj", "neg") if getattr(view, name) for item in (name, True)]
    return CallNode(_V2 if typed else _V3, (*arguments, *tail, *([Dict(flags)] if flags else [])))


def is_bare_tensor(node: Node) -> bool:
    """Tell, quickly, whether this is a tensor as `plain_tensor` makes it, with no hooks."""
    if type(node) is not CallNode or node.path != _V2.path or node.steps:
        return False
    if type(node.arguments) is not tuple or len(node.arguments) != 6:
        return False
    hooks = node.arguments[5]
    return (
        type(hooks) is CallNode
        and hooks.path == ORDERED_DICT.path
        and not (hooks.steps or hooks.arguments)
    )


class TensorNodes:
    """Gives each tensor its call. Keys that were one object, and still have one view, stay one."""

    def __init__(self) -> None:
        self._made: dict[tuple[int, View], CallNode] = {}

    def __call__(self, tensor: Tensor) -> CallNode:
        if not isinstance(tensor.handle, Slot):
            return plain_tensor(tensor.view, tensor.requires_grad, tag=tensor.device)
        known = id(tensor.handle.node), tensor.view
        if known not in self._made:
            self._made[known] = _with_view(tensor.handle.node, tensor, tensor.device)
        return self._made[known]


def _with_view(node: CallNode, tensor: Tensor, tag: str | None) -> CallNode:
    """Return a tensor's call with its present view, inside the same wrappers."""
    arguments = node.arguments
    if node.path in recognise.FROM_TYPE:
        inner = _with_view(CallNode(arguments[0], arguments[2]), tensor, tag)
        return replace(
            node, arguments=(inner.function, arguments[1], inner.arguments, arguments[3])
        )
    if node.path in recognise.PARAMETER:
        return replace(node, arguments=(_with_view(arguments[0], tensor, tag), *arguments[1:]))
    if node.path == recognise.ON_DEVICE:
        inner, dtype = _with_view(arguments[0], tensor, "cpu"), named(f"torch.{tensor.view.dtype}")
        return replace(node, arguments=(inner, dtype, *arguments[2:]))
    if tensor.form is not Form.DENSE:
        return node
    requires_grad, hooks = arguments[4:6] if node.path in (_V2.path, _V3.path) else (False, None)
    return plain_tensor(tensor.view, requires_grad, hooks, tag)


def tagged(node: Node, device: str) -> Node:
    """Return what stands in for a node that says on which device a tensor is, or else the node."""
    if (use := use_of(node)) is not None:
        return Persistent(None, replace(use, tag=device))
    if type(node) is not CallNode or type(node.arguments) is not tuple:
        return node
    arguments = node.arguments
    if node.path in recognise.FROM_TYPE and len(arguments) == 4:
        inner = tagged(CallNode(arguments[0], arguments[2]), device)
        return replace(node, arguments=(*arguments[:2], inner.arguments, arguments[3]))
    if (at := _DEVICE_POSITIONS.get(node.path)) is None:
        return node
    return replace(node, arguments=(*arguments[:at], device, *arguments[at + 1 :]))


_DEVICE_POSITIONS = {
    recognise.WRAPPER: 6,
    recognise.ON_DEVICE: 2,
    f"{recognise.UTILS}device_tensor_from_numpy": 2,
}
