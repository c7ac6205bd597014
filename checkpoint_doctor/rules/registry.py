"""Every rule. To add one, write its file and list its name here.

A rule's file is imported when the rule is first asked for, since most commands need few of them.
"""

from collections.abc import Callable, Iterable, Iterator, Mapping
from importlib import import_module
from typing import TypeVar

from checkpoint_doctor.core.errors import DoctorError
from checkpoint_doctor.core.text import suggestion
from checkpoint_doctor.rules.interface import Rule

# Each group's folder, and its rules in the order of a report.
NAMES: dict[str, tuple[str, tuple[str, ...]]] = {
    "Damage": (
        "damage",
        (
            "not-a-checkpoint",
            "truncated",
            "checksum-mismatch",
            "malformed",
            "out-of-bounds",
            "shard-index",
            "archive-layout",
            "over-limit",
            "unreadable",
        ),
    ),
    "Layout": (
        "layout",
        (
            "expanded",
            "non-contiguous",
            "oversized-storage",
            "optimizer-layout",
        ),
    ),
    "Values": (
        "values",
        (
            "non-finite",
            "huge-weights",
            "negative-variance",
            "all-zero",
            "meta-tensor",
        ),
    ),
    "Fit to the model": (
        "fit",
        (
            "renamed-keys",
            "missing-key",
            "unexpected-key",
            "shape-mismatch",
            "dtype-mismatch",
            "lossy-cast",
            "tie-conflict",
            "hash-mismatch",
            "nested-weights",
            "unmerged-adapter",
            "ungathered-shards",
            "ignored-scales",
            "other-parametrization",
            "optimizer-mismatch",
            "load-failure",
            "unregistered-layers",
        ),
    ),
    "Model folders": (
        "models",
        (
            "unreadable-config",
            "missing-component",
            "config-mismatch",
            "config-tie",
            "tokenizer-mismatch",
            "format-tag",
        ),
    ),
    "Adapters": (
        "models",
        (
            "empty-adapter",
            "adapter-config",
            "adapter-keys",
            "adapter-base",
            "adapter-kind",
            "rounded-update",
        ),
    ),
    "Running the model": (
        "running",
        (
            "forward-failure",
            "non-finite-output",
            "imprecise-output",
            "unsaved-state",
            "models-differ",
            "outputs-changed",
            "metric-out-of-bounds",
        ),
    ),
    "Loading": (
        "loading",
        (
            "needs-unsafe-load",
            "wrong-suffix",
            "device-tag",
            "other-loader",
            "byte-order",
        ),
    ),
    "Resuming": ("training", ("cannot-resume",)),
    "A training run": (
        "series",
        (
            "norm-jump",
            "stalled-layer",
            "state-reset",
            "diverged-loss",
            "changed-layers",
        ),
    ),
    "A running program": (
        "program",
        (
            "reinitialized-weights",
            "other-contents",
            "pickled-class",
            "discarded-weights",
            "training-mode",
            "foreign-state",
            "missing-device",
            "shared-tensors",
            "far-from-training",
            "other-companion",
            "changed-default",
            "absent-checkpoint",
            "incomplete-resume",
            "resume-differs",
            "uncopied-state",
            "setting-differs",
            "program-failed",
        ),
    ),
    "Policy": (
        "policy",
        (
            "disallowed-format",
            "disallowed-dtype",
            "disallowed-global",
            "too-large",
        ),
    ),
}
FOLDERS = {name: folder for folder, names in NAMES.values() for name in names}
_Value = TypeVar("_Value")


class _Lazy(Mapping[str, _Value]):
    def __init__(self, table: Mapping[str, object], load: Callable[[str], _Value]) -> None:
        self._table, self._load = table, load

    def __getitem__(self, key: str) -> _Value:
        return self._load(key)

    def __contains__(self, key: object) -> bool:
        return key in self._table

    def __iter__(self) -> Iterator[str]:
        return iter(self._table)

    def __len__(self) -> int:
        return len(self._table)


def _rule(name: str) -> Rule:
    rule: Rule = import_module(f"{__package__}.{FOLDERS[name]}.{name.replace('-', '_')}").RULE
    return rule


RULES = _Lazy(FOLDERS, _rule)
GROUPS = _Lazy(NAMES, lambda title: tuple(map(_rule, NAMES[title][1])))


def rule_names(names: Iterable[str]) -> frozenset[str]:
    """Check names as users give them: one by one, or joined by commas."""
    given = [name.strip() for text in names for name in text.split(",") if name.strip()]
    for name in given:
        if name not in RULES:
            raise DoctorError(
                f"There is no rule `{name}`.{suggestion(name, RULES)} `ckpt-doctor explain` lists "
                "them."
            )
    return frozenset(given)
