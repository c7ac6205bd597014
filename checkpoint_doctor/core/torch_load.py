"""What a default `torch.load` accepts. A test compares this with torch's own list."""

from checkpoint_doctor.core.dtypes import DTYPES

_SPARSE_TYPES = ("BFloat16", "Byte", "Char", "Double", "Float", "Half", "Int", "Long", "Short")
_TENSOR_TYPES = (*_SPARSE_TYPES, "Bool")
_STORAGE_TYPES = (*_TENSOR_TYPES, "ComplexDouble", "ComplexFloat")
_QUANTIZED_TYPES = ("QInt32", "QInt8", "QUInt2x4", "QUInt4x2", "QUInt8")
_REBUILDERS = (
    "device_tensor_from_cpu_tensor",
    "device_tensor_from_numpy",
    "meta_tensor_no_storage",
    "nested_tensor",
    "parameter",
    "parameter_with_state",
    "qtensor",
    "sparse_tensor",
    "tensor",
    "tensor_v2",
    "tensor_v3",
    "wrapper_subclass",
)
_SCHEMES = (
    "channel_affine",
    "channel_affine_float_qparams",
    "channel_symmetric",
    "tensor_affine",
    "tensor_symmetric",
)
_PLACES = ("torch", "torch.cuda")
# An obstacle that stops an unsafe load as well.
PYTHON_2_STRINGS = "Python 2 strings"

DEFAULT_GLOBALS = frozenset(
    {
        "_codecs.encode",
        "builtins.bytearray",
        "builtins.complex",
        "builtins.set",
        "collections.Counter",
        "collections.OrderedDict",
        "torch.Size",
        "torch.Tensor",
        "torch._tensor._rebuild_from_type_v2",
        "torch.device",
        "torch.nn.parameter.Parameter",
        "torch.serialization._get_layout",
        "torch.storage.TypedStorage",
        "torch.storage.UntypedStorage",
        *(f"torch.{name}" for name in DTYPES),
        *(f"torch.per_{name}" for name in _SCHEMES),
        *(f"torch._utils._rebuild_{name}" for name in _REBUILDERS),
        *(f"torch.{name}Storage" for name in _QUANTIZED_TYPES),
        *(f"{place}.{name}Storage" for place in _PLACES for name in _STORAGE_TYPES),
        *(f"{place}.{name}Tensor" for place in _PLACES for name in _TENSOR_TYPES),
        *(f"{place}.sparse.{name}Tensor" for place in _PLACES for name in _SPARSE_TYPES),
    }
)
