"""Turns `--drop`, `--rename` and `--dtype` into edits."""

import re
from collections.abc import Callable

from checkpoint_doctor.core.dtypes import DType, Kind
from checkpoint_doctor.core.edits import Cast, Drop, DropEntry, Rename
from checkpoint_doctor.core.errors import DoctorError
from checkpoint_doctor.core.index import Checkpoint, Form, GroupKind, Tensor
from checkpoint_doctor.core.keys import join_key, matches
from checkpoint_doctor.core.text import list_text, suggestion
from checkpoint_doctor.core.values import Values
from checkpoint_doctor.matching.optimizers import optimizer_state


def drop_edits(
    checkpoint: Checkpoint, tensors: list[Tensor], pattern: str
) -> list[Drop | DropEntry]:
    patterns = [pattern]
    # A pattern that spells a path out may mean the key as it was before --extract.
    edits: list[Drop | DropEntry] = [
        Drop(t)
        for t in tensors
        if matches(patterns, t.key, t.name, (t.origin or t).key if "/" in pattern else t.key)
    ]
    for path, group in checkpoint.groups.items():
        for name in group.others if group.kind is GroupKind.MAPPING else ():
            # `optimizer` and `optimizer/*` both mean the whole entry.
            if matches(patterns, join_key(path, name), join_key(path, f"{name}/")):
                edits.append(DropEntry(path, name))
    if not edits:
        raise _matches_nothing(checkpoint, f"--drop {pattern}", pattern)
    return edits


def rename_edits(
    checkpoint: Checkpoint, tensors: list[Tensor], renames: tuple[tuple[str, str], ...]
) -> list[Rename]:
    names = {tensor: tensor.name for tensor in tensors if tensor.group is not None}
    original = dict(names)
    for old, new in renames:
        # An empty OLD adds a prefix.
        old, new = (old, new) if old else ("*", f"{new}*")  # noqa: PLW2901
        # Matching the original names first lets two renames swap; the current ones, chain.
        found = _matcher(old, new, original) or _matcher(old, new, names)
        if found is None:
            raise _matches_nothing(checkpoint, f"--rename {old}={new}", old)
        rewrite, matched = found
        names |= {tensor: rewrite(tensor, names[tensor]) for tensor in matched}
    edits = [Rename(tensor, name) for tensor, name in names.items() if name != tensor.name]
    for edit in edits:
        if not edit.name:
            raise DoctorError(f"--rename would leave {edit.tensor.key} without a name.")
        if checkpoint.groups[edit.tensor.group or ""].kind is not GroupKind.MAPPING:
            raise DoctorError(
                f"{checkpoint.path}: {edit.tensor.key} is part of a saved object or list, whose "
                "names cannot be changed. Add --extract."
            )
    return edits


def _matcher(
    old: str, new: str, names: dict[Tensor, str]
) -> tuple[Callable[[Tensor, str], str], list[Tensor]] | None:
    """Read OLD as a glob; else as leading segments, segments anywhere, or any prefix."""
    parts = [re.escape(part) for part in old.split("*")]
    ending = "" if old.endswith(".") else r"(?=\.|$)"
    opening = "" if old.startswith(".") else r"(?<=\.)"
    patterns = (
        [f"^{'(.*)'.join(parts)}$"]
        if parts[1:]
        else [f"^{parts[0]}{ending}", f"{opening}{parts[0]}{ending}", f"^{parts[0]}"]
    )

    def replacement(found: re.Match[str]) -> str:
        captured = iter(found.groups())
        return re.sub(r"\*", lambda _: next(captured, ""), new)

    for pattern in map(re.compile, patterns):

        def rewrite(tensor: Tensor, name: str, pattern: re.Pattern[str] = pattern) -> str:
            if pattern.search(name):
                return pattern.sub(replacement, name, count=1)
            key = pattern.sub(replacement, join_key(tensor.group or "", name), count=1)
            return key.removeprefix(f"{tensor.group}/")

        matched = [
            tensor
            for tensor, name in names.items()
            if pattern.search(name)
            or ("/" in old and pattern.search(join_key(tensor.group or "", name)))
        ]
        if matched:
            return rewrite, matched
    return None


def _matches_nothing(checkpoint: Checkpoint, option: str, word: str) -> DoctorError:
    known = [tensor.key for tensor in checkpoint.tensors[:2000]]
    return DoctorError(
        f"{checkpoint.path}: {option} matches no key.{suggestion(word, known)} `ckpt-doctor "
        "inspect --all` lists the keys."
    )


def cast_edits(checkpoint: Checkpoint, tensors: list[Tensor], dtype: DType) -> list[Cast]:
    state = optimizer_state(checkpoint)
    quantized = {t.key.removesuffix("zero_point") for t in tensors if t.leaf == "zero_point"}
    return [
        Cast(tensor, dtype)
        for tensor in tensors
        if tensor.form is Form.DENSE
        and tensor.view.dtype.kind is Kind.FLOAT
        and tensor.view.dtype is not dtype
        # An optimizer counts its steps in a float, which bfloat16 would round from 257 on.
        and not (tensor in state and tensor.name == "step")
        # Quantized layers compute with a float32 bias and scale, whatever the rest is.
        and "_packed_params" not in tensor.key
        and not (tensor.leaf == "scale" and tensor.key.removesuffix("scale") in quantized)
    ]


def without_harm_to_optimizers(
    checkpoint: Checkpoint, edits: list[Cast], values: Values, notes: list[str]
) -> list[Cast]:
    """Adam divides by its second moments, so one that vanishes makes the next step explode."""
    state = optimizer_state(checkpoint)
    losses = {edit.tensor: values.cast_loss(edit.tensor, edit.dtype) for edit in edits}
    kept = {t: None for t, loss in losses.items() if t in state and loss and loss.vanished}
    emptied = [t for t, loss in losses.items() if t not in kept and loss and loss.many_vanish]
    if kept:
        names = list_text(tensor.key for tensor in kept)
        notes.append(f"{names} were not cast, since optimizer state would vanish to zero.")
    if emptied:
        names = list_text(tensor.key for tensor in emptied)
        notes.append(f"Over 1% of the values in {names} were too small, and became zero.")
    return [edit for edit in edits if edit.tensor not in kept]


def overflowing(edits: list[Cast], values: Values) -> tuple[list[str], str]:
    """Return the keys whose values the cast cannot hold, and a sentence about them."""
    losses = {edit.tensor.key: values.cast_loss(edit.tensor, edit.dtype) for edit in edits}
    spoiled = {key: loss for key, loss in losses.items() if loss is not None and loss.overflowed}
    if not spoiled:
        return [], ""
    example = next(iter(spoiled.values())).example
    return list(
        spoiled
    ), f"values in {list_text(spoiled)} overflow {edits[0].dtype}, such as {example}"
