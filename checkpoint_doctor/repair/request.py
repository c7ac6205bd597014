"""What the user asked `fix` for, besides where to write."""

from dataclasses import dataclass

from checkpoint_doctor.core.dtypes import DType
from checkpoint_doctor.core.ways import Cost


@dataclass(frozen=True, slots=True, kw_only=True)
class Request:
    # The dearest repairs to make. `--unsafe` accepts a loss.
    accepts: Cost = Cost.NOTHING
    salvage: bool = False
    plain: bool = False
    extract: bool = False
    # The name of the output's format, if it was named.
    to: str | None = None
    dtype: DType | None = None
    renames: tuple[tuple[str, str], ...] = ()
    drops: tuple[str, ...] = ()
    map_location: str | None = None
    shard_bytes: int | None = None
