"""Pairs the keys of two checkpoints, and says how each pair differs. `compare.py` reads values."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, replace

from checkpoint_doctor.core import layout
from checkpoint_doctor.core.errors import NothingChosenError
from checkpoint_doctor.core.index import Checkpoint, Group, Tensor, tie_groups
from checkpoint_doctor.core.keys import matches
from checkpoint_doctor.core.policy import Selection
from checkpoint_doctor.core.results.diff import Change, ValueChange
from checkpoint_doctor.core.results.files import FileReport, TensorInfo
from checkpoint_doctor.core.text import list_text
from checkpoint_doctor.core.values import Values
from checkpoint_doctor.diagnosis.summary import file_report, tensor_infos
from checkpoint_doctor.formats.registry import FORMATS
from checkpoint_doctor.formats.safetensors import recorded_ties
from checkpoint_doctor.matching.weights import locate_weights
from checkpoint_doctor.pickles.emit import emit
from checkpoint_doctor.rules.diagnose import diagnose
from checkpoint_doctor.rules.interface import Subject
from checkpoint_doctor.rules.registry import GROUPS


@dataclass(slots=True)
class Compared:
    checkpoint: Checkpoint
    # By the name under which they are compared.
    tensors: dict[str, Tensor]
    values: Values | None = None

    def report(self) -> FileReport:
        subject = Subject(
            checkpoint=self.checkpoint,
            tensors=list(self.checkpoint.tensors),
            format=FORMATS[self.checkpoint.format],
            values=self.values,
        )
        damage = [item for item in diagnose(subject, GROUPS["Damage"]) if item[1].repair is None]
        return file_report(subject, damage, Selection(), list_tensors=False)

    def infos(self) -> dict[str, TensorInfo]:
        tensors = list(self.tensors.values())
        return dict(zip(self.tensors, tensor_infos(tensors, tie_groups(tensors), {}), strict=True))

    def ties(self, names: dict[str, str]) -> dict[str, str]:
        """Return the first name of each tensor's tie, among the paired names only."""
        name_of = {self.tensors[name]: shared for name, shared in names.items()}
        return {
            name_of[t]: min(map(name_of.__getitem__, tied))
            for tied in tie_groups(list(name_of))
            for t in tied
        }


def aligned(
    checkpoints: list[Checkpoint], key: str | None, only: tuple[str, ...], notes: list[str]
) -> list[Compared]:
    sides = [Compared(each, _by_key(each.tensors)) for each in checkpoints]
    _narrow_to_weights(sides, key, notes)
    for side, other in (sides, sides[::-1]):
        for dropped, kept in recorded_ties(side.checkpoint).items():
            if dropped in other.tensors and kept in side.tensors:
                side.tensors[dropped] = replace(side.tensors[kept], key=dropped, name=dropped)
    if only:
        for side in sides:
            side.tensors = {
                n: t for n, t in side.tensors.items() if matches(only, n, t.key, t.name)
            }
        names = [x for side in sides for n, t in side.tensors.items() for x in (n, t.key, t.name)]
        idle = [pattern for pattern in only if not matches([pattern], *names)]
        if idle and not any(side.checkpoint.defects for side in sides):
            raise NothingChosenError(f"--only {list_text(idle)} matches no key of either file.")
    return sides


def _by_key(tensors: Sequence[Tensor]) -> dict[str, Tensor]:
    """Two containers can spell the same key, as {"1": ..., 1: ...} does."""
    seen: Counter[str] = Counter()
    named = {}
    for tensor in tensors:
        seen[tensor.key] += 1
        named[tensor.key + (f"#{seen[tensor.key]}" if seen[tensor.key] > 1 else "")] = tensor
    return named


def _narrow_to_weights(sides: list[Compared], key: str | None, notes: list[str]) -> None:
    """Compare the weights alone if `key` says so, or if the files nest them differently."""
    found, misses = {}, []
    for position, side in enumerate(sides):
        try:
            if key is not None and side.tensors:
                found[position] = locate_weights(side.checkpoint, key, None)
        except NothingChosenError as error:
            misses.append(error)
    if misses and not found:
        raise misses[0]
    if not found and not sides[0].tensors.keys().isdisjoint(sides[1].tensors):
        return
    located = [
        found.get(i) or locate_weights(s.checkpoint, None, None) for i, s in enumerate(sides)
    ]
    if found or located[0].path != located[1].path:
        for side, weights in zip(sides, located, strict=True):
            weights.require_unambiguous(side.checkpoint.path)
            side.tensors = weights.tensors
            if weights.path:
                notes.append(f"Of {side.checkpoint.path}, only `{weights.path}` was compared.")


def changes_between(
    before: Compared,
    after: Compared,
    pairs: dict[str, str],
    compared: dict[str, ValueChange | None],
) -> tuple[list[Change], list[str]]:
    old_infos, new_infos = before.infos(), after.infos()
    old_ties = before.ties({old: old for old in pairs})
    new_ties = after.ties({new: old for old, new in pairs.items()})
    changes, unchanged = [], []
    for name, old in old_infos.items():
        if name not in pairs:
            changes.append(Change(key=name, kinds=("removed",), before=old, after=None))
            continue
        new, values = new_infos[pairs[name]], compared.get(name)
        found = {
            "renamed": pairs[name] != name,
            "shape": old.shape != new.shape,
            "dtype": (old.dtype, old.form) != (new.dtype, new.form),
            "stride": _strides_differ(old, new),
            "ties": old_ties.get(name) != new_ties.get(name),
            "values": values is not None and values.changed > 0,
        }
        if kinds := tuple(kind for kind, differs in found.items() if differs):
            changes.append(Change(key=name, kinds=kinds, before=old, after=new, values=values))
        elif values is not None or name not in compared:
            unchanged.append(name)
    taken = set(pairs.values())
    changes += [
        Change(key=n, kinds=("added",), before=None, after=i)
        for n, i in new_infos.items()
        if n not in taken
    ]
    return changes, unchanged


def _strides_differ(old: TensorInfo, new: TensorInfo) -> bool:
    if old.shape != new.shape or old.stride is None or new.stride is None:
        return False
    return not layout.same_layout(old.shape, old.stride, new.stride)


def other_differences(first: Checkpoint, second: Checkpoint, fast: bool) -> list[str]:
    def content(checkpoint: Checkpoint, key: str) -> str | bytes | None:
        text, (path, _, name) = checkpoint.extras.get(key), key.rpartition("/")
        node = checkpoint.groups.get(path, Group(path)).others.get(name)
        # An array's short text says nothing of its values.
        return emit(node) if not fast and node is not None and "numpy." in (text or "") else text

    keys = dict.fromkeys([*first.extras, *second.extras])
    return [
        key or "the outer object" for key in keys if content(first, key) != content(second, key)
    ]
