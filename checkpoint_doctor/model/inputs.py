"""Reads what `--input` names."""

import os
import re
from dataclasses import dataclass
from math import prod

from checkpoint_doctor.core.dtypes import Kind, dtype_named
from checkpoint_doctor.core.errors import DoctorError
from checkpoint_doctor.core.layout import Dims
from checkpoint_doctor.model.spec import ModelSpec, parse_spec

_RANDOM = re.compile(r"([\w.]+)\s*\[([^\]]*)\]\s*(?:<\s*(.*))?")
_FORMS = "float32[1,3,224,224], int64[2,7]<50, a file of tensors, or file.py:function"
_MOST_ELEMENTS = 1 << 31


@dataclass(frozen=True, slots=True)
class RandomInput:
    dtype: str
    shape: Dims
    # The values lie from 0 to below this. Without it, they are normally distributed.
    below: int | None


@dataclass(frozen=True, slots=True)
class Input:
    label: str
    # The keyword of `forward` that it is for.
    name: str | None
    # Text is the path of a file of tensors. A dict is the probe's own description.
    source: RandomInput | ModelSpec | str | dict[str, object]


def split_name(text: str) -> tuple[str | None, str]:
    name, equals, rest = text.strip().partition("=")
    is_named = equals and name.strip().isidentifier() and not os.path.exists(text)
    return (name.strip(), rest.strip()) if is_named else (None, text.strip())


def parse_input(text: str) -> Input:
    name, rest = split_name(text)
    if os.path.isfile(rest) and not rest.endswith(".py"):
        return Input(text, name, rest)
    if found := _RANDOM.fullmatch(rest):
        return Input(text, name, _random(text, *found.groups()))
    if rest.endswith(".py"):
        raise DoctorError(f"--input {text}: add the function that makes it, as in {text}:example.")
    if (spec := function_named(rest)) is None:
        raise DoctorError(f"--input {text}: there is no such file. Give {_FORMS}.")
    return Input(text, name, spec)


def function_named(text: str) -> ModelSpec | None:
    try:
        spec = parse_spec(text)
    except DoctorError:
        return None
    return spec if spec.attribute else None


def _random(text: str, dtype_name: str, sizes: str, bound: str | None) -> RandomInput:
    dtype = dtype_named(dtype_name)
    if dtype is None or not (dtype.is_number or dtype.name == "bool"):
        raise DoctorError(f"--input {text}: {dtype_name} is not a dtype. Give {_FORMS}.")
    words = [word.strip() for word in sizes.split(",") if word.strip()]
    if not all(
        re.fullmatch(r"0{0,18}[1-9][0-9]{0,17}", word)
        for word in (*words, "1" if bound is None else bound)
    ):
        raise DoctorError(
            f"--input {text}: sizes and bounds are whole numbers from 1. Give {_FORMS}."
        )
    shape, below = tuple(map(int, words)), 2 if dtype.name == "bool" else bound and int(bound)
    if prod(shape) > _MOST_ELEMENTS:
        raise DoctorError(f"--input {text}: that is too large. A batch of one or two will do.")
    if not below and dtype.kind is Kind.INTEGER:
        raise DoctorError(
            f"--input {text}: whole numbers need a bound, as in '{text}<50'. Keep the quotes, or "
            "the shell takes the < for itself."
        )
    return RandomInput(dtype.name, shape, below or None)
