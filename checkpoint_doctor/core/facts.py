"""What a finding measured, as typed fields. Its words are made from these alone."""

import math
import re
from collections.abc import Mapping
from enum import Enum, auto
from typing import Any, ClassVar, NamedTuple, Self, dataclass_transform


class Reader(Enum):
    """What the person has in hand, which decides the next step that is open to them."""

    # `inspect`, `fix`, `check`, `diff` and `timeline`.
    FILE = auto()
    # `run`, `cure` and `drill`, which have no `--model`.
    PROGRAM = auto()
    # `explain`.
    ERROR_TEXT = auto()


class Words(NamedTuple):
    message: str
    hint: str = ""


@dataclass_transform(kw_only_default=True, frozen_default=True)
class Facts:
    """One kind of observation. Its docstring and fields are its entry in docs/rules.md.

    It behaves as a frozen dataclass. A hundred real ones would add 50 ms to every start.
    """

    # The rules that report it.
    rules: ClassVar[tuple[str, ...]] = ()
    # The fields that change the advice, besides flags and enums.
    told_apart_by: ClassVar[tuple[str, ...]] = ()

    def __init__(self, **fields: object) -> None:
        vars(self).update(fields)

    def __eq__(self, other: object) -> bool:
        return type(self) is type(other) and vars(self) == vars(other)

    def __hash__(self) -> int:
        return hash(type(self))

    def __repr__(self) -> str:
        fields = ", ".join(f"{name}={getattr(self, name)!r}" for name in self.fields())
        return f"{type(self).__name__}({fields})"

    def words(self, reader: Reader) -> Words:
        raise NotImplementedError

    def replace(self, **changes: object) -> Self:
        return type(self)(**vars(self) | changes)

    def variant(self) -> object:
        """Return what is equal for findings that a report may show as one."""
        values = {name: getattr(self, name) for name in self.fields()}
        return type(self), tuple(
            (name, value)
            for name, value in values.items()
            if name in self.told_apart_by or isinstance(value, bool | Enum)
        )

    @classmethod
    def kind(cls) -> str:
        return re.sub(r"(?<=.)(?=[A-Z])", "-", cls.__name__).lower()

    @classmethod
    def fields(cls) -> list[str]:
        bases = (base for base in reversed(cls.__mro__) if base not in (Facts, object))
        return list(dict.fromkeys(name for base in bases for name in base.__annotations__))

    def as_data(self) -> dict[str, Any]:
        """Return the form that the JSON report shows."""
        return {"kind": self.kind()} | {name: _data(getattr(self, name)) for name in self.fields()}


def _data(value: Any) -> Any:
    if isinstance(value, Facts):
        return value.as_data()
    if hasattr(value, "_asdict") or isinstance(value, Mapping):
        named = value if isinstance(value, Mapping) else value._asdict()
        return {str(name): _data(item) for name, item in named.items()}
    if isinstance(value, list | tuple):
        return list(map(_data, value))
    if isinstance(value, float):
        # JSON has no infinity.
        return value if math.isfinite(value) else None
    return value if value is None or isinstance(value, int) else str(value)
