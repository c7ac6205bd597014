"""Compares the configs of two folders, since equal weights may compute different things."""

import json
from collections.abc import Iterator
from typing import Any

from checkpoint_doctor.core.bundle import Role
from checkpoint_doctor.core.index import Checkpoint, Part
from checkpoint_doctor.core.jsontext import TextError
from checkpoint_doctor.core.text import shorten

# These record where and how it was saved. Any other field may change what the model computes.
_BOOKKEEPING = frozenset(
    {"transformers_version", "_diffusers_version", "peft_version", "_name_or_path", "_commit_hash"}
    | {"_attn_implementation_autoset", "use_cache", "initializer_range", "inference_mode"}
)
_OLDER_NAMES = {"torch_dtype": "dtype"}
# PEFT writes these from sets, in any order.
_UNORDERED = ("target_modules", "exclude_modules")
_ABSENT = "absent"


def config_changes(first: Checkpoint, second: Checkpoint) -> list[str]:
    """A field that one leaves out has a default that only the library knows, so it counts."""
    before, after = _parts(first, Role.CONFIG), _parts(second, Role.CONFIG)
    if not (before and after):
        return []
    changes = []
    for name in before | after:
        if name not in before or name not in after:
            changes.append(f"{name}: {'added' if name in after else 'removed'}")
            continue
        try:
            old, new = (dict(_fields(side[name].settings())) for side in (before, after))
        except TextError:
            if _differ(before[name], after[name]):
                changes.append(f"{name}: differs, and is not JSON")
            continue
        pairs = ((field, old.get(field, _ABSENT), new.get(field, _ABSENT)) for field in old | new)
        changes += [
            f"{name}: {field} {shorten(was, 60)} -> {shorten(now, 60)}"
            for field, was, now in pairs
            if was != now
        ]
    return changes


def tokenizer_changes(first: Checkpoint, second: Checkpoint) -> list[str]:
    before, after = _parts(first, Role.TOKENIZER), _parts(second, Role.TOKENIZER)
    return [name for name in before if name in after and _differ(before[name], after[name])]


def _parts(checkpoint: Checkpoint, role: Role) -> dict[str, Part]:
    return {part.name: part for part in checkpoint.bundle.having(role)} if checkpoint.bundle else {}


def _differ(first: Part, second: Part) -> bool:
    old, new, step = first.source(), second.source(), 1 << 20
    return old.size_bytes != new.size_bytes or any(
        old.read(at, step) != new.read(at, step) for at in range(0, old.size_bytes, step)
    )


def _fields(settings: dict[str, Any]) -> Iterator[tuple[str, str]]:
    """Yield each value as text, under its dotted name."""
    pending = [("", settings)]
    for prefix, section in pending:
        for name in sorted(section.keys() - _BOOKKEEPING):
            field, value = prefix + _OLDER_NAMES.get(name, name), section[name]
            if isinstance(value, dict) and value:
                pending.append((f"{field}.", value))
            elif name in _UNORDERED and isinstance(value, list):
                yield field, json.dumps(sorted(value, key=str))
            else:
                is_whole = isinstance(value, float) and value.is_integer()
                yield field, json.dumps(int(value) if is_whole else value, sort_keys=True)
