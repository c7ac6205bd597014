"""Learns what a constructor expects of an argument, by watching what it does with a guess."""

from __future__ import annotations

from collections.abc import Iterable
from typing import Any

Path = tuple[Any, ...]


class ArgumentTrace:
    def __init__(self, paths: Iterable[Path] = ()) -> None:
        self._paths = set(paths)
        # What each guess was last taken for: a "mapping", a "list", a "text" or a "function".
        self.taken_for: dict[Path, str] = {}
        # The texts and truth values that each was compared with.
        self.choices: dict[Path, list[Any]] = {}
        # The fields that were asked for and are absent, each with the default that was offered.
        self.absent: dict[Path, Any] = {}

    def watched(self, value: Any, path: Path) -> Any:
        if path not in self._paths or type(value) not in (int, str):
            return value
        guess: Any = (_Number if type(value) is int else _Text)(value)
        guess.seen_by = self, path
        return guess

    def compared(self, path: Path, *others: Any) -> None:
        known = self.choices.setdefault(path, [])
        known += [other for other in others if type(other) in (str, bool) and other not in known]


class _Watched:
    seen_by: tuple[ArgumentTrace, Path]

    def __deepcopy__(self, _memo: object) -> _Watched:
        return self

    def __eq__(self, other: object) -> bool:
        self.seen_by[0].compared(self.seen_by[1], other)
        return super().__eq__(other)

    def __hash__(self) -> int:
        return super().__hash__()


class _Text(_Watched, str):
    pass


class _Number(_Watched, int):
    """It has no `__iter__`, since torch would then take it for a kernel's sizes."""

    def _is_not(self, kind: str, error: type[Exception] = TypeError) -> Exception:
        self.seen_by[0].taken_for[self.seen_by[1]] = kind
        return error(f"`{self.seen_by[1][-1]}` must be a {kind}")

    def __bool__(self) -> bool:
        self.seen_by[0].compared(self.seen_by[1], True, False)
        return int(self) != 0

    def __getattr__(self, name: str) -> Any:
        if name.startswith("_") or name == "seen_by":
            raise AttributeError(name)
        kinds = (("list", list), ("text", str))
        kind = next((kind for kind, usual in kinds if hasattr(usual, name)), "mapping")
        raise self._is_not(kind, AttributeError)

    def __getitem__(self, key: object) -> Any:
        raise self._is_not("mapping" if isinstance(key, str) else "list")

    def __len__(self) -> int:
        raise self._is_not("list")

    def __call__(self, *_arguments: object, **_keywords: object) -> Any:
        raise self._is_not("function")

    def __add__(self, other: Any) -> Any:
        if isinstance(other, (list, tuple, str)):
            raise self._is_not("text" if isinstance(other, str) else "list")
        return int(self) + other

    __radd__ = __add__


class Fields(dict[Any, Any]):
    """An object among the arguments, which can be read by key or by attribute."""

    __slots__ = ("_seen_by",)

    def traced_by(self, trace: ArgumentTrace, path: Path) -> Fields:
        object.__setattr__(self, "_seen_by", (trace, path))
        return self

    def _note_absent(self, name: object, default: Any = None) -> None:
        if isinstance(name, str) and not name.startswith("_") and hasattr(self, "_seen_by"):
            trace, path = self._seen_by
            trace.absent.pop((*path, name), None)
            trace.absent[(*path, name)] = default

    def __missing__(self, name: object) -> Any:
        self._note_absent(name)
        raise KeyError(name)

    def __getattr__(self, name: str) -> Any:
        try:
            return self[name]
        except KeyError:
            raise AttributeError(f"the arguments have no field {name!r}") from None

    def __setattr__(self, name: str, value: Any) -> None:
        self[name] = value

    def __reduce__(self) -> tuple[Any, ...]:
        return Fields, (dict(self),)

    def get(self, name: Any, default: Any = None) -> Any:
        if name not in self:
            self._note_absent(name, default)
        return super().get(name, default)

    @property
    def __dict__(self) -> Fields:  # type: ignore[override]
        return self
