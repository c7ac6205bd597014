"""Stands in for packages that are not installed, and notices if the model depends on one."""

from __future__ import annotations

import inspect
import re
import sys
from collections.abc import Iterator
from functools import wraps
from typing import Any, NoReturn

from torch import nn

from ..failures import NeedsPackage
from ..places import is_users
from ..tensors import layers_in

# What these make is never a layer, so a model may hold it, and be passed to them.
_MAKES_NO_LAYERS = re.compile(
    r"(matplotlib|seaborn|plotly|cv2|PIL|imageio|pygame|gym|gymnasium|tqdm|wandb|tensorboardX?"
    r"|torch\.utils\.tensorboard|mlflow|loguru|IPython|torchsummary|torchinfo|torchviz|numba"
    r"|sklearn|pandas|albumentations|torchvision\.(transforms|datasets|utils))(\.|$)"
)
# Set on whatever a stand-in has made or been given, to the package's name.
_MARK = "_ckpt_doctor_stand_in"
_DEEPEST = 3


class StandIn:
    """Gives another stand-in for all that is asked of it, but never a number or a truth value."""

    def __init__(self, path: str, asked: list[str]) -> None:
        # `asked` receives the package each time that a value is asked for.
        self.__dict__.update(_path=path, _asked=asked, __all__=[])
        if not _MAKES_NO_LAYERS.match(path):
            self.__dict__[_MARK] = self._package

    @property
    def _package(self) -> str:
        return str(self._path).partition(".")[0]

    def __getattr__(self, name: str) -> Any:
        if name.startswith("_") and name != "__version__":
            raise AttributeError(name)
        return StandIn(f"{self._path}.{name}", self._asked)

    def __call__(self, *arguments: Any, **keywords: Any) -> Any:
        may_shape = _MARK in self.__dict__ and "register" not in self._path.lower()
        if len(arguments) == 1 and not keywords and _is_users_definition(arguments[0]):
            return _decorated(arguments[0], self._package) if may_shape else arguments[0]
        for value in (*arguments, *keywords.values()):
            if may_shape and isinstance(value, nn.Module):
                value.__dict__[_MARK] = self._package
        return self

    def __mro_entries__(self, _bases: object) -> tuple[type]:
        members = {
            "__init__": lambda *_, **__: None,
            "__init_subclass__": lambda *_, **__: None,
            **{name: value for name, value in self.__dict__.items() if name == _MARK},
        }
        return (type("StandInBase", (), members),)

    def __repr__(self) -> str:
        return f"<StandIn for {self._path}>"

    def __format__(self, _spec: str) -> str:
        return repr(self)

    def __hash__(self) -> int:
        return id(self)

    def _same(self, *_: object) -> StandIn:
        return self

    def _refuse(self, *_: object) -> NoReturn:
        self._asked.append(self._package)
        raise NeedsPackage(self._package)

    __getitem__ = __setitem__ = __enter__ = __deepcopy__ = __neg__ = __or__ = __ror__ = _same
    __add__ = __radd__ = __sub__ = __rsub__ = __mul__ = __rmul__ = __pow__ = _same
    __truediv__ = __rtruediv__ = __floordiv__ = __rfloordiv__ = _same
    __bool__ = __int__ = __index__ = __float__ = __len__ = __iter__ = __contains__ = _refuse
    __eq__ = __lt__ = __le__ = __gt__ = __ge__ = __instancecheck__ = _refuse

    def __exit__(self, *_: object) -> None:
        pass


def _is_users_definition(value: object) -> bool:
    home = sys.modules.get(getattr(value, "__module__", ""))
    is_definition = inspect.isclass(value) or inspect.isfunction(value)
    return is_definition and is_users(getattr(home, "__file__", None) or "<")


def _decorated(definition: Any, package: str) -> Any:
    if inspect.isclass(definition):
        setattr(definition, _MARK, package)
        return definition

    @wraps(definition)
    def refuse(*_arguments: object, **_keywords: object) -> NoReturn:
        raise NeedsPackage(package)

    return refuse


def package_behind(value: object) -> str | None:
    """Return the absent package that has made or touched a model, or a part of it."""
    for part in layers_in(value) if isinstance(value, nn.Module) else [value]:
        held = vars(part).values() if isinstance(part, nn.Module) else ()
        for item in (part, *_within(list(held), _DEEPEST)):
            package = inspect.getattr_static(item, _MARK, None) if _is_object(item) else None
            if package:
                return str(package)
    return None


def _is_object(item: object) -> bool:
    return item is not None and not isinstance(item, (int, float, str, dict, set, list, tuple))


def _within(value: object, depth: int) -> Iterator[object]:
    if isinstance(value, (dict, list, tuple)):
        for item in (value.values() if isinstance(value, dict) else value) if depth else ():
            yield from _within(item, depth - 1)
    else:
        yield value
