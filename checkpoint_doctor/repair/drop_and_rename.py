"""Turns `--drop` and `--rename` into steps."""

import re
from collections.abc import Callable, Mapping

from checkpoint_doctor.core.errors import DoctorError
from checkpoint_doctor.core.index import Checkpoint, GroupKind, Tensor
from checkpoint_doctor.core.keys import join_key, matches
from checkpoint_doctor.core.steps import Step, drop, rename
from checkpoint_doctor.core.text import suggestion


def drop_steps(
    checkpoint: Checkpoint, tensors: list[Tensor], pattern: str, former_keys: Mapping[str, str]
) -> list[Step]:
    """A pattern that spells a path out may mean a key as it was before --extract."""
    patterns, former = [pattern], former_keys if "/" in pattern else {}
    keys = [t.key for t in tensors if matches(patterns, t.key, t.name, former.get(t.key, t.key))]
    for path, group in checkpoint.groups.items():
        for name in group.others if group.kind is GroupKind.MAPPING else ():
            # `optimizer` and `optimizer/*` both mean the whole entry.
            if matches(patterns, join_key(path, name), join_key(path, f"{name}/")):
                keys.append(join_key(path, name))
    if not keys:
        raise _matches_nothing(checkpoint, f"--drop {pattern}", pattern)
    return list(map(drop, dict.fromkeys(keys)))


def rename_steps(
    checkpoint: Checkpoint, tensors: list[Tensor], renames: tuple[tuple[str, str], ...]
) -> list[Step]:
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
    names = {tensor: name for tensor, name in names.items() if name != tensor.name}
    for tensor, name in names.items():
        if not name:
            raise DoctorError(f"--rename would leave {tensor.key} without a name.")
        if checkpoint.groups[tensor.group or ""].kind is not GroupKind.MAPPING:
            raise DoctorError(
                f"{checkpoint.path}: {tensor.key} is part of a saved object or list, whose "
                "names cannot be changed. Add --extract."
            )
    return [rename(t.key, join_key(t.group or "", name)) for t, name in names.items()]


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
