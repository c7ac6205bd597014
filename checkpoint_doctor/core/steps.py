"""What a repair does, as plain data over keys. It can be printed, saved and applied again.

Rules, flags and recipes all make steps, and `repair/apply.py` carries them out. Steps come in
rounds. In a round, those that change a tensor where it stands go first, in their order. All others
then happen at once, so two renames can swap.
"""

import json
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from enum import StrEnum
from typing import Any, TypeVar

from checkpoint_doctor.core.findings import Safety
from checkpoint_doctor.core.layout import Dims
from checkpoint_doctor.core.ways import Cost

# Names with their values: numbers, text, booleans, and tuples of those.
Arguments = tuple[tuple[str, Any], ...]

# The one operation whose values come from the model, and not from `values/operations/`.
FRESH = "fresh"
_T = TypeVar("_T")


@dataclass(frozen=True, slots=True)
class Formula:
    """An operation of `values/operations/` on other formulas, or on the tensors of some keys."""

    operation: str
    operands: tuple["Formula | str", ...] = ()
    arguments: Arguments = ()

    def __str__(self) -> str:
        given = (f"{name}={_text(value)}" for name, value in self.arguments)
        return f"{self.operation}({', '.join([*map(str, self.operands), *given])})"


# A bare key stands for that tensor's values.
Term = Formula | str


def _text(value: object) -> str:
    return f"[{', '.join(map(_text, value))}]" if isinstance(value, tuple) else str(value)


def formula(operation: str, *operands: Term, **arguments: object) -> Formula:
    return Formula(operation, operands, tuple(arguments.items()))


def fresh(name: str) -> Formula:
    """Stand for the untrained values that a tensor has in the newly built model."""
    return formula(FRESH, name=name)


def terms_in(term: Term) -> Iterator[Term]:
    yield term
    for operand in term.operands if isinstance(term, Formula) else ():
        yield from terms_in(operand)


def keys_read(term: Term) -> list[str]:
    return [inner for inner in terms_in(term) if isinstance(inner, str)]


def groups_sharing_keys(keys_of: Mapping[_T, Sequence[str]]) -> list[list[_T]]:
    """Group the items that read a key in common, directly or through others, in their order."""
    readers: dict[str, list[_T]] = {}
    for item, keys in keys_of.items():
        for key in keys:
            readers.setdefault(key, []).append(item)
    first_of: dict[_T, _T] = {}
    groups: dict[_T, list[_T]] = {}
    for item in keys_of:
        pending = [item]
        while pending:
            if (other := pending.pop()) not in first_of:
                first_of[other] = item
                pending += (reader for key in keys_of[other] for reader in readers.pop(key, ()))
        groups.setdefault(first_of[item], []).append(item)
    return list(groups.values())


class Action(StrEnum):
    RENAME = "rename"
    DROP = "drop"
    # The targets replace the sources.
    COMPUTE = "compute"
    # The sources stay. A target that is there already is replaced.
    DERIVE = "derive"
    CAST = "cast"
    # The same values in a storage of their own, for all keys that are tied to them.
    LAY_OUT = "lay-out"
    # The container is written again, although no tensor changes.
    REWRITE = "rewrite"
    # The sources, under the targets' names, become a state dict, and all else is left out.
    EXTRACT = "extract"
    # Harmless pickled objects become plain data.
    PLAIN = "plain"
    CONVERT = "convert"
    RETAG = "retag"
    SET_METADATA = "set-metadata"
    # Fields are set or removed in a JSON file beside the weights.
    CONFIGURE = "configure"


@dataclass(frozen=True, slots=True)
class Step:
    """One change, from the keys in `sources` to those in `targets`."""

    action: Action
    sources: tuple[str, ...] = ()
    targets: tuple[str, ...] = ()
    # One for each target, where values are computed.
    formulas: tuple[Term, ...] = ()
    arguments: Arguments = ()

    @property
    def in_place(self) -> bool:
        """Whether it changes one tensor where it stands."""
        changes = self.action in (Action.COMPUTE, Action.CAST, Action.LAY_OUT)
        return changes and len(self.sources) == 1 and self.sources == self.targets

    @property
    def changes_keys(self) -> bool:
        edits = (Action.RENAME, Action.DROP, Action.COMPUTE, Action.DERIVE)
        return self.action in edits and not self.in_place

    @property
    def removes_sources(self) -> bool:
        return self.changes_keys and self.action is not Action.DERIVE

    @property
    def keys(self) -> tuple[str, ...]:
        """The keys that a report lists for it, and that `per-key-ignores` is matched against."""
        return self.targets if self.action is Action.DERIVE else self.sources

    def argument(self, name: str) -> Any:
        return dict(self.arguments).get(name)


def rename(old: str, new: str) -> Step:
    """Here and in `drop`, the key may name an entry that is not a tensor."""
    return Step(Action.RENAME, (old,), (new,))


def drop(key: str) -> Step:
    return Step(Action.DROP, (key,))


def compute(targets: Mapping[str, Term], consumed: Iterable[str] = ()) -> Step:
    """Replace the tensors that the formulas read, and those `consumed` besides, by new ones."""
    return _with_formulas(Action.COMPUTE, targets, consumed)


def derive(targets: Mapping[str, Term]) -> Step:
    """Add tensors. One that is a mere view of another shares its memory."""
    return _with_formulas(Action.DERIVE, targets, ())


def _with_formulas(action: Action, targets: Mapping[str, Term], more: Iterable[str]) -> Step:
    read = (key for term in targets.values() for key in keys_read(term))
    sources = tuple(dict.fromkeys([*read, *more]))
    return Step(action, sources, tuple(targets), tuple(targets.values()))


def cast(key: str, dtype: str) -> Step:
    return Step(Action.CAST, (key,), (key,), arguments=(("dtype", dtype),))


def lay_out(key: str, stride: Dims | None = None) -> Step:
    """Without a stride, the tensor becomes contiguous."""
    return Step(Action.LAY_OUT, (key,), (key,), arguments=(("stride", stride),) if stride else ())


def configure(file: str, fields: Mapping[str, object]) -> Step:
    """A dot in a field's name leads into an inner object."""
    return Step(Action.CONFIGURE, arguments=(("file", file), ("fields", json.dumps(fields))))


def unset(file: str, fields: Iterable[str]) -> Step:
    """Remove fields, named as for `configure`. A null would not do: loaders test for the name."""
    arguments = (("file", file), ("fields", "{}"), ("remove", tuple(fields)))
    return Step(Action.CONFIGURE, arguments=arguments)


REWRITE = Step(Action.REWRITE)


@dataclass(frozen=True, slots=True)
class Repair:
    """Steps that belong together, as those that repair one finding do."""

    cost: Cost
    # What it does, in the past tense: "made contiguous".
    action: str
    steps: tuple[Step, ...]
    # The entries of the input that an extraction leaves behind.
    left_out: tuple[str, ...] = ()

    @property
    def safety(self) -> Safety:
        return Safety.SAFE if self.cost <= Cost.EXTRAS else Safety.UNSAFE

    @property
    def keys(self) -> tuple[str, ...]:
        return tuple(key for step in self.steps for key in step.keys)

    @property
    def changes_keys(self) -> bool:
        return any(step.changes_keys for step in self.steps)


def safe(action: str, steps: Iterable[Step]) -> Repair:
    """It loses nothing, and that is proved."""
    return Repair(Cost.NOTHING, action, tuple(steps))


def guess(action: str, steps: Iterable[Step]) -> Repair:
    """It keeps every trained value, in an arrangement that is not proved."""
    return Repair(Cost.GUESS, action, tuple(steps))


def lossy(action: str, steps: Iterable[Step]) -> Repair:
    """It drops, rounds, resamples or replaces trained values."""
    return Repair(Cost.LOSS, action, tuple(steps))
