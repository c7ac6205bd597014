"""Pickles of dicts, lists, texts and numbers, in which the doctor and the probe talk."""

import pickle
from typing import IO, Any

# Every Python that may run the probe reads this one.
_PROTOCOL = 4


class _WithoutClasses(pickle.Unpickler):
    def find_class(self, module: str, name: str) -> Any:
        raise pickle.UnpicklingError(f"a message holds a {module}.{name}")


def encode(message: object) -> bytes:
    return pickle.dumps(message, _PROTOCOL)


def read_message(stream: IO[bytes]) -> Any:
    """Refuse any class or function, since unpickling one would import it."""
    return _WithoutClasses(stream).load()
