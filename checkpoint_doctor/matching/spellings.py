"""Two names for the very same tensor, so that a rename is proved."""

import re
from collections.abc import Callable
from typing import NamedTuple

_OLD_LEAVES = {"gamma": "weight", "beta": "bias"}
_NEWER_WEIGHT_NORM = re.compile(r"parametrizations\.(\w+)\.original([01])$")


class Spelling(NamedTuple):
    name: str
    # Returns the one name for both. It leaves any other name as it is.
    usual: Callable[[str], str]
    # Whether a module with the other name has a hook that takes the usual one.
    accepted: bool = False


def _without_gamma_and_beta(name: str) -> str:
    """TensorFlow and early BERT call a norm's weight and bias so."""
    path, dot, leaf = name.rpartition(".")
    return path + dot + _OLD_LEAVES.get(leaf, leaf)


def _older_weight_norm(name: str) -> str:
    return _NEWER_WEIGHT_NORM.sub(lambda found: f"{found[1]}_{'gv'[int(found[2])]}", name)


SPELLINGS = (
    Spelling("gamma and beta", _without_gamma_and_beta),
    Spelling("weight_norm's two APIs", _older_weight_norm, accepted=True),
)


def usual_spelling(name: str) -> str:
    for spelling in SPELLINGS:
        name = spelling.usual(name)
    return name
