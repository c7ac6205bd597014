"""Element types, under torch's names."""

from dataclasses import dataclass
from enum import Enum, auto
from functools import cache


class Kind(Enum):
    FLOAT = auto()
    COMPLEX = auto()
    INTEGER = auto()
    BOOL = auto()
    # torch has the type, but its bits are not a plain number: quantized, packed, raw bits.
    CODED = auto()
    # torch lacks the type: NumPy strings, GGUF blocks.
    FOREIGN = auto()


@dataclass(frozen=True, slots=True, eq=False)
class DType:
    """One instance exists per name, so dtypes compare by identity."""

    name: str
    size_bytes: int
    kind: Kind

    @property
    def is_number(self) -> bool:
        return self.kind not in (Kind.CODED, Kind.FOREIGN)

    @property
    def component(self) -> "DType":
        """The type of a complex number's halves; otherwise the type itself."""
        if self.kind is not Kind.COMPLEX:
            return self
        return DTYPES["bfloat16" if self.name == "bcomplex32" else f"float{self.size_bytes * 4}"]

    def __str__(self) -> str:
        return self.name

    def __reduce__(self) -> tuple[object, tuple[object, ...]]:
        return _same_instance, (self.name, self.size_bytes)


_SIZES: dict[Kind, dict[str, int]] = {
    Kind.FLOAT: {
        "float64": 8,
        "float32": 4,
        "float16": 2,
        "bfloat16": 2,
        **{f"float8_{name}": 1 for name in ("e4m3fn", "e5m2", "e4m3fnuz", "e5m2fnuz", "e8m0fnu")},
    },
    Kind.COMPLEX: {"complex128": 16, "complex64": 8, "complex32": 4, "bcomplex32": 4},
    Kind.INTEGER: {f"{sign}int{bits}": bits // 8 for sign in ("", "u") for bits in (8, 16, 32, 64)},
    Kind.BOOL: {"bool": 1},
    Kind.CODED: {
        "qint32": 4,
        "bits16": 2,
        **dict.fromkeys(("qint8", "quint8", "quint4x2", "quint2x4", "float4_e2m1fn_x2"), 1),
        **dict.fromkeys(("bits8", "bits1x8", "bits2x4", "bits4x2"), 1),
        **{f"{sign}int{bits}": 1 for sign in ("", "u") for bits in range(1, 8)},
    },
}

DTYPES = {
    name: DType(name, size, kind) for kind, sizes in _SIZES.items() for name, size in sizes.items()
}
UINT8 = DTYPES["uint8"]

_SHORT_NAMES = {
    "half": "float16",
    "fp16": "float16",
    "bf16": "bfloat16",
    "float": "float32",
    "fp32": "float32",
    "double": "float64",
    "fp64": "float64",
    "long": "int64",
}


@cache
def foreign(name: str, size_bytes: int = 0) -> DType:
    """Return a type that torch lacks. A size of 0 means that elements have no whole size."""
    return DType(name, size_bytes, Kind.FOREIGN)


def _same_instance(name: str, size_bytes: int) -> DType:
    return DTYPES.get(name) or foreign(name, size_bytes)


def dtype_named(text: str) -> DType | None:
    """Look up a name as people type it: `bf16`, `torch.float16`, `half`."""
    name = text.strip().lower().removeprefix("torch.")
    return DTYPES.get(_SHORT_NAMES.get(name, name))
