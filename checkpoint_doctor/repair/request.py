"""What the user asked `fix` for."""

from dataclasses import dataclass, field

from checkpoint_doctor.core.dtypes import DType
from checkpoint_doctor.core.policy import Selection


@dataclass(frozen=True, slots=True, kw_only=True)
class Request:
    # The name of the output's format.
    format: str
    # Where the output goes, since rules look at its suffix.
    path: str
    key: str | None = None
    selection: Selection = field(default_factory=Selection)
    unsafe: bool = False
    salvage: bool = False
    extract: bool = False
    dtype: DType | None = None
    renames: tuple[tuple[str, str], ...] = ()
    drops: tuple[str, ...] = ()
    map_location: str | None = None
    # Shards, and a merge of shards, hold a flat state dict, whatever their format could hold.
    flat: bool = False
