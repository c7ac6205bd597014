"""Facts about tensor values, and the questions that rules may ask about them."""

from dataclasses import dataclass, field
from typing import NamedTuple, Protocol

from checkpoint_doctor.core.dtypes import DType
from checkpoint_doctor.core.index import Storage, Tensor, View

_USUAL_VANISHED_SHARE = 0.01


class Summary(NamedTuple):
    nans: int = 0
    positive_infinities: int = 0
    negative_infinities: int = 0
    any_negative: bool = False
    any_finite_nonzero: bool = False
    # The largest magnitude, rounded down to a power of two. Known only of finite floats.
    largest: float = 0.0

    @property
    def finite(self) -> bool:
        return not (self.nans or self.positive_infinities or self.negative_infinities)

    @property
    def all_zero(self) -> bool:
        return self.finite and not self.any_finite_nonzero

    def merged(self, other: "Summary") -> "Summary":
        return Summary(
            self.nans + other.nans,
            self.positive_infinities + other.positive_infinities,
            self.negative_infinities + other.negative_infinities,
            self.any_negative or other.any_negative,
            self.any_finite_nonzero or other.any_finite_nonzero,
            max(self.largest, other.largest),
        )


@dataclass(slots=True)
class Scan:
    """The result of reading every byte once."""

    summaries: dict[View, Summary] = field(default_factory=dict)
    crcs: dict[Storage, int] = field(default_factory=dict)
    # Storages whose container turned out to be broken, with the reason.
    broken: dict[Storage, str] = field(default_factory=dict)

    def mismatched(self) -> set[Storage]:
        return {storage for storage, crc in self.crcs.items() if storage.crc not in (None, crc)}

    def damaged(self) -> set[Storage]:
        return self.mismatched() | set(self.broken)


class CastLoss(NamedTuple):
    """How many values a cast would spoil."""

    overflowed: int = 0
    vanished: int = 0
    truncated: int = 0
    nonzero: int = 0
    example: str = ""

    @property
    def many_vanish(self) -> bool:
        """A few of a trained matrix's values are always too small for float16. That is rounding."""
        return self.vanished > _USUAL_VANISHED_SHARE * self.nonzero


class Values(Protocol):
    """Each answer is None where the values cannot be read or are not plain numbers."""

    scan: Scan

    def summary(self, tensor: Tensor) -> Summary | None: ...

    def equal(self, first: View, second: View) -> bool | None: ...

    def cast_loss(self, tensor: Tensor, dtype: DType) -> CastLoss | None: ...

    def counts_up(self, view: View) -> bool:
        """Tell whether the values are 0, 1, 2 and so on."""

    def axis_iterated(self, weight: View, u: View, v: View, axes: list[int]) -> int | None:
        """Return the axis along which spectral norm made u and v, if the values single one out."""

    def filled_bytes(self, storage: Storage) -> int:
        """Return a complete storage's size without any long tail of zeros."""

    def has_zeros(self, view: View) -> bool: ...

    def sha256(self, view: View) -> str | None: ...
