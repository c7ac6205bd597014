"""Recognises the calls that rebuild tensors."""

from collections.abc import Callable
from dataclasses import dataclass
from math import prod

from checkpoint_doctor.core import layout, limits
from checkpoint_doctor.core.defects import over_limit
from checkpoint_doctor.core.dtypes import DTYPES, DType, Kind
from checkpoint_doctor.core.index import Form, View
from checkpoint_doctor.core.layout import Dims
from checkpoint_doctor.formats.pickled.describe import describe
from checkpoint_doctor.formats.pickled.storages import TYPE_NAMES, use_of
from checkpoint_doctor.pickles.calls import check_call
from checkpoint_doctor.pickles.nodes import CallNode, Global, Node, fields_of, text_of

UTILS = "torch._utils._rebuild_"
FROM_TYPE = tuple(
    f"torch.{module}._rebuild_from_type{version}"
    for module in ("_tensor", "tensor")
    for version in ("", "_v2")
)
PARAMETER = (f"{UTILS}parameter", f"{UTILS}parameter_with_state", "torch.nn.parameter.Parameter")
ON_DEVICE = f"{UTILS}device_tensor_from_cpu_tensor"
WRAPPER = f"{UTILS}wrapper_subclass"
_V2 = f"{UTILS}tensor_v2"
_MOST_WRAPPERS = 16


class BrokenTensorError(Exception):
    """A rebuild call with arguments that torch would refuse."""


@dataclass(slots=True)
class FoundTensor:
    """A tensor as its call describes it, before it has a key."""

    view: View
    form: Form = Form.DENSE
    requires_grad: bool = False
    device: str = "cpu"
    parts: tuple[View, ...] = ()
    subclass: str | None = None
    coding: str | None = None
    # Attributes of the tensor, which may hold more tensors.
    state: Node = None


def recognise(node: Node, depth: int = 0) -> FoundTensor | None:
    """Return the tensor that a node stands for, or None if it is something else."""
    reader = _READERS.get(node.path) if type(node) is CallNode else None
    if reader is None:
        return None
    if type(node.arguments) is not tuple or depth > _MOST_WRAPPERS:
        raise BrokenTensorError("its arguments are not a tuple, or are nested too deeply")
    try:
        return reader(node, depth + 1)
    except (ValueError, IndexError) as error:
        raise BrokenTensorError(f"{node.function.name} has the wrong arguments") from error


def ordinary_tensor(node: Node) -> tuple[View, str] | None:
    """A quick `recognise` for the usual tensor of a state dict. Returns its view and device."""
    if type(node) is not CallNode or type(node.function) is not Global or node.function.path != _V2:
        return None
    if type(node.arguments) is not tuple or len(node.arguments) != 6:
        return None
    storage, offset, shape, stride, requires_grad, _ = node.arguments
    use = use_of(storage)
    if use is None or use.window or requires_grad is not False:
        return None
    if not (type(shape) is type(stride) is tuple and len(shape) == len(stride) <= limits.RANK):
        return None
    for number in (offset, *shape, *stride):
        if type(number) is not int or not 0 <= number <= limits.INT64_MAX:
            return None
    return View(use.storage, offset, shape, stride, use.storage.dtype), use.device


def dims_of(node: Node) -> Dims:
    if type(node) is CallNode and node.path == "torch.Size" and type(node.arguments) is tuple:
        node = node.arguments[0] if node.arguments else ()
    dims = layout.as_dims(node)
    if dims is None:
        raise BrokenTensorError("a size or stride is negative or not a whole number")
    if len(dims) > limits.RANK:
        raise over_limit("A tensor's number of dimensions", limits.RANK)
    if dims and max(dims) > limits.INT64_MAX:
        raise BrokenTensorError("a size or stride overflows 64 bits")
    return dims


def dtype_of(node: Node) -> DType:
    if type(node) is Global and node.module == "torch" and node.name in DTYPES:
        return DTYPES[node.name]
    raise BrokenTensorError("its dtype is not one that this version knows")


def _outline(dtype: DType, size: Node, stride: Node = None) -> View:
    shape = dims_of(size)
    steps = layout.contiguous_stride(shape) if stride is None else dims_of(stride)
    if len(steps) != len(shape):
        raise BrokenTensorError("its shape and its stride differ in length")
    return View(None, 0, shape, steps, dtype)


def _strided(arguments: Node, dtype: DType | None = None, flags: Node = None) -> FoundTensor:
    storage, offset, size, stride = arguments[:4]
    use = use_of(storage)
    if use is None or type(offset) is not int or not 0 <= offset <= limits.INT64_MAX:
        raise BrokenTensorError("it has no storage, or an impossible offset")
    shape, steps = dims_of(size), dims_of(stride)
    if len(steps) != len(shape):
        raise BrokenTensorError("its shape and its stride differ in length")
    view = View(
        use.storage,
        offset + (use.window[0] if use.window else 0),
        shape,
        steps,
        dtype or use.storage.dtype,
    )
    if flags is not None:
        bits = fields_of(flags)
        view = view._replace(conj=bits.get("conj") is True, neg=bits.get("neg") is True)
    return FoundTensor(view, device=use.device)


def _requires_grad(flag: Node, dtype: DType) -> bool:
    if flag is not False and (flag is not True or dtype.kind in (Kind.INTEGER, Kind.BOOL)):
        raise BrokenTensorError("its requires_grad is not a boolean, or is set on whole numbers")
    return bool(flag)


def _tensor_v2(node: CallNode, _: int) -> FoundTensor:
    arguments = node.arguments
    if len(arguments) not in (6, 7):
        raise ValueError
    found = _strided(arguments, None, arguments[6] if len(arguments) == 7 else None)
    found.requires_grad = _requires_grad(arguments[4], found.view.dtype)
    return found


def _tensor_v3(node: CallNode, _: int) -> FoundTensor:
    arguments = node.arguments
    found = _strided(arguments, dtype_of(arguments[6]), arguments[7] if arguments[7:] else None)
    found.requires_grad = _requires_grad(arguments[4], found.view.dtype)
    return found


def _typed_class(node: CallNode, _: int) -> FoundTensor | None:
    """Before 2018: `torch.FloatTensor()`, then BUILD."""
    state = node.state
    if type(state) is not tuple or len(state) != 4:
        return None
    if state[0] is None:
        name = TYPE_NAMES[node.function.name.removesuffix("Tensor")]
        return FoundTensor(View(None, 0, (0,), (1,), DTYPES[name]))
    return _strided(state)


def _parameter(node: CallNode, depth: int) -> FoundTensor | None:
    if node.path == PARAMETER[0] and (
        len(node.arguments) != 3 or type(node.arguments[0]) is not CallNode
    ):
        raise ValueError
    found = recognise(node.arguments[0], depth) if node.arguments else None
    if found is not None:
        found.requires_grad = len(node.arguments) < 2 or node.arguments[1] is True
        if node.path == PARAMETER[0]:
            _requires_grad(node.arguments[1], found.view.dtype)
        found.state = node.arguments[3] if node.arguments[3:] else found.state
    return found


def _from_type(node: CallNode, depth: int) -> FoundTensor | None:
    function, kind, arguments, state = node.arguments
    check_call(function, arguments)
    found = recognise(CallNode(function, arguments), depth)
    if found is None:
        return None
    if type(kind) is Global and kind.path != "torch.Tensor":
        found.subclass = kind.path
    if found.form is Form.WRAPPER:
        inner = (recognise(value, depth) for value in fields_of(dict_part(state)).values())
        found.parts = tuple(view for part in inner if part for view in _views(part))
        if (found.subclass or "").endswith(".DTensor") and len(found.parts) == 1:
            # Its stated shape is that of the whole, of which the file holds one rank's share.
            found.view = _outline(found.view.dtype, found.parts[0].shape)
            if fields_of(dict_part(state)).keys() == {"_local_tensor", "_spec"}:
                # The only other tensor in there lists the ranks, and is not a weight.
                return found
    if found.form is not Form.NESTED:
        found.state = state
    return found


def dict_part(state: Node) -> Node:
    """State is a dict, or a pair of a dict and the values of slots."""
    if type(state) is tuple and len(state) == 2:
        return state[1] if state[0] is None else state[0]
    return state


def _views(found: FoundTensor) -> tuple[View, ...]:
    return (found.view, *found.parts) if found.view.storage else found.parts


def _parts(nodes: Node, depth: int) -> list[FoundTensor]:
    return [part for node in nodes if (part := recognise(node, depth)) is not None]


def _composite(
    form: Form, values: FoundTensor, size: Node, parts: list[FoundTensor]
) -> FoundTensor:
    view = _outline(values.view.dtype, size)
    return FoundTensor(view, form, device=values.device, parts=tuple(part.view for part in parts))


def _quantized(node: CallNode, depth: int) -> FoundTensor:
    found = _strided(node.arguments)
    _, _, _, _, scheme, _, _ = node.arguments
    found.form, found.coding = Form.QUANTIZED, describe(scheme)
    parts = _parts(scheme[1:3], depth) if type(scheme) is tuple else []
    found.parts = tuple(part.view for part in parts)
    return found


def _sparse(node: CallNode, depth: int) -> FoundTensor:
    data = node.arguments[1]
    parts = _parts(data[:3], depth) if type(data) is tuple else []
    found = _composite(Form.SPARSE, parts[-1], data[len(parts)], parts)
    if len(parts) == 2:
        # Coordinates: one row of indices for each sparse axis, and one column for each value.
        (axes, count), (value_count, *dense) = parts[0].view.shape, parts[1].view.shape
        if count != value_count or axes + len(dense) != len(found.view.shape):
            raise BrokenTensorError("its indices do not fit its values or its shape")
    return found


def _nested(node: CallNode, depth: int) -> FoundTensor:
    """Its pieces differ in shape, so the shape given is that of the buffer which holds them."""
    parts = _parts(node.arguments[:4], depth)
    return _composite(Form.NESTED, parts[0], (prod(parts[0].view.shape),), parts)


def _jagged(node: CallNode, depth: int) -> FoundTensor:
    fields = fields_of(node.arguments[0])
    parts = _parts([fields.get(name) for name in ("values", "offsets", "lengths")], depth)
    return _composite(Form.NESTED, parts[0], parts[0].view.shape, parts)


def _meta(node: CallNode, _: int) -> FoundTensor:
    dtype, size, stride, requires_grad = node.arguments
    return FoundTensor(
        _outline(dtype_of(dtype), size, stride), Form.META, requires_grad is True, "meta"
    )


def _wrapper(node: CallNode, _: int) -> FoundTensor:
    _, dtype, size, stride, _, _, device, requires_grad = node.arguments
    view = _outline(dtype_of(dtype), size, stride)
    return FoundTensor(view, Form.WRAPPER, requires_grad is True, _device_text(device))


def _on_device(node: CallNode, depth: int) -> FoundTensor | None:
    found = recognise(node.arguments[0], depth)
    if found is not None:
        found.device = _device_text(node.arguments[2])
        found.requires_grad = node.arguments[3] is True
    return found


def _from_numpy(node: CallNode, _: int) -> FoundTensor:
    array, dtype, device, requires_grad = node.arguments
    state = array.state if type(array) is CallNode else None
    view = _outline(dtype_of(dtype), state[1] if type(state) is tuple else ())
    return FoundTensor(view, Form.WRAPPER, requires_grad is True, _device_text(device))


def _device_text(node: Node) -> str:
    parts = node.arguments if type(node) is CallNode and type(node.arguments) is tuple else (node,)
    words = (str(p) if type(p) is int and p.bit_length() < 32 else text_of(p) for p in parts[:2])
    return ":".join(filter(None, words)) or "cpu"


_READERS: dict[str, Callable[[CallNode, int], FoundTensor | None]] = {
    f"{UTILS}tensor": lambda node, _: _strided(node.arguments),
    _V2: _tensor_v2,
    f"{UTILS}tensor_v3": _tensor_v3,
    f"{UTILS}qtensor": _quantized,
    f"{UTILS}sparse_tensor": _sparse,
    f"{UTILS}sparse_csr_tensor": _sparse,
    f"{UTILS}nested_tensor": _nested,
    f"{UTILS}meta_tensor_no_storage": _meta,
    f"{UTILS}device_tensor_from_numpy": _from_numpy,
    "torch.nested._internal.nested_tensor._rebuild_njt": _jagged,
    WRAPPER: _wrapper,
    ON_DEVICE: _on_device,
    **dict.fromkeys(PARAMETER, _parameter),
    **dict.fromkeys(FROM_TYPE, _from_type),
    **{
        f"torch.{where}{name}Tensor": _typed_class for where in ("", "cuda.") for name in TYPE_NAMES
    },
}
