"""What a recipe file says: the steps of a plan, with patterns for keys and one key to a line."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from typing import Any

from checkpoint_doctor.core.errors import DoctorError
from checkpoint_doctor.core.steps import FRESH, Action, Formula, Step, Term, terms_in
from checkpoint_doctor.core.ways import Cost

VERSION = 1
GRADES = {"safe": Cost.NOTHING, "extras": Cost.EXTRAS, "guess": Cost.GUESS, "loss": Cost.LOSS}
CONTIGUOUS = "contiguous"
# The tables of a change, each with the action of its steps. `replace` expects the key to exist.
TABLES = {
    "drop": Action.DROP,
    "rename": Action.RENAME,
    "compute": Action.COMPUTE,
    "add": Action.DERIVE,
    "replace": Action.DERIVE,
    "cast": Action.CAST,
    "lay-out": Action.LAY_OUT,
    "extract": Action.EXTRACT,
}
WITH_FORMULA = (Action.COMPUTE, Action.DERIVE)
WITH_NEW_KEY = (Action.RENAME, Action.EXTRACT)


@dataclass(frozen=True, slots=True)
class Entry:
    """What a step does to one key. The value is a new key, a formula, a dtype or strides."""

    action: Action
    key: str
    value: Any = None
    line: int = 0
    replaces: bool = False

    @property
    def table(self) -> str:
        if self.action is Action.DERIVE:
            return "replace" if self.replaces else "add"
        return self.action.value

    @property
    def sources(self) -> tuple[str, ...]:
        if self.action in WITH_FORMULA:
            return tuple(term for term in terms_in(self.value) if isinstance(term, str))
        return (self.key,)

    @property
    def targets(self) -> tuple[str, ...]:
        if self.action in WITH_FORMULA:
            return (self.key,)
        return (self.value,) if self.action in WITH_NEW_KEY else ()

    @property
    def keys(self) -> tuple[str, ...]:
        return self.sources + self.targets

    @property
    def needs_model(self) -> bool:
        terms = terms_in(self.value) if self.action in WITH_FORMULA else ()
        return any(isinstance(term, Formula) and term.operation == FRESH for term in terms)

    def with_keys(self, keys: Iterable[str]) -> "Entry":
        """Take one key for each of `keys`, in that order."""
        given = iter(keys)
        if self.action in WITH_FORMULA:
            value = _with_keys(self.value, given)
            return Entry(self.action, next(given), value, self.line, self.replaces)
        return Entry(self.action, next(given), next(given, self.value), self.line)


def _with_keys(term: Term, keys: Iterator[str]) -> Term:
    if isinstance(term, str):
        return next(keys)
    return replace(term, operands=tuple(_with_keys(inner, keys) for inner in term.operands))


@dataclass(frozen=True, slots=True, kw_only=True)
class Block:
    """One `[[change]]`. docs/recipes.md explains the fields."""

    does: str = ""
    cost: Cost = Cost.NOTHING
    same_round: bool = False
    entries: tuple[Entry, ...] = ()
    beside: str | None = None
    partial: bool = False
    extract_from: str | None = None
    keep_classes: bool = False
    convert: str | None = None
    # Those that name no key: retag, set metadata and configure.
    steps: tuple[Step, ...] = ()
    line: int = 0


@dataclass(frozen=True, slots=True, kw_only=True)
class Recipe:
    blocks: tuple[Block, ...] = ()
    plain: bool = False
    shard_bytes: int | None = None
    # Rules whose repairs are not made, although they are safe.
    leave: tuple[str, ...] = ()
    path: str = ""

    @property
    def format(self) -> str | None:
        return next((block.convert for block in reversed(self.blocks) if block.convert), None)

    @property
    def extracts(self) -> bool:
        return any(
            entry.action is Action.EXTRACT for block in self.blocks for entry in block.entries
        )

    @property
    def needing_model(self) -> list[Entry]:
        return [entry for block in self.blocks for entry in block.entries if entry.needs_model]

    def rounds(self) -> list[list[Block]]:
        rounds: list[list[Block]] = []
        for block in self.blocks:
            if not (block.same_round and rounds):
                rounds.append([])
            rounds[-1].append(block)
        return rounds

    def require_no_loss(self) -> None:
        for block in self.blocks:
            if block.cost is Cost.LOSS:
                problem = (
                    "this change gives up trained values, and --in-place would leave no copy of "
                    "them. Nothing was written. Use --out, or add --backup or --unsafe."
                )
                raise self.refusal(LineError(block.line, problem))

    def refusal(self, error: "LineError") -> DoctorError:
        return DoctorError(f"{self.path}, line {error.line}: {error.problem}")


class LineError(Exception):
    """What is wrong with a line of a recipe, and what to do about it."""

    def __init__(self, line: int, problem: str) -> None:
        super().__init__(problem)
        self.line, self.problem = line, problem
