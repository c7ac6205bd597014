"""Spells out tables of the classes that a library's own pickles name."""

from collections.abc import Mapping


def full_names(names_by_module: Mapping[str, str]) -> frozenset[str]:
    """Turn `{"numpy": "ndarray dtype"}` into `numpy.ndarray` and `numpy.dtype`."""
    return frozenset(
        f"{module}.{name}" for module, names in names_by_module.items() for name in names.split()
    )
