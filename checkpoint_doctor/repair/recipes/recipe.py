"""What a recipe file says: the steps of a plan, with patterns for keys and one key to a line."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, replace

from checkpoint_doctor.core.errors import DoctorError
from checkpoint_doctor.core.steps import FRESH, Action, Formula, Step, Term, terms_in
from checkpoint_doctor.core.ways import Cost

VERSION = 1
GRADES = {"safe": Cost.NOTHING, "extras": Cost.EXTRAS, "guess": Cost.GUESS, "loss": Cost.LOSS}
CONTIGUOUS = "contiguous"
# Each is named after its action. `add` and `replace` both derive; `replace` needs the key to exist.
TABLES = ("drop", "rename", "compute", "add", "replace", "cast", "lay-out", "extract")


@dataclass(frozen=True, slots=True)
class Entry(Step):
    """One line of a table: a step with at most one target. Its keys may be patterns."""

    line: int = 0
    replaces: bool = False

    @classmethod
    def of(cls, step: Step, line: int = 0, *, replaces: bool = False) -> "Entry":
        fields = step.action, step.sources, step.targets, step.formulas, step.arguments
        return cls(*fields, line, replaces)

    @property
    def table(self) -> str:
        if self.action is Action.DERIVE:
            return "replace" if self.replaces else "add"
        return self.action.value

    @property
    def key(self) -> str:
        """The key that its line starts with."""
        return self.targets[0] if self.formulas else self.sources[0]

    @property
    def all_keys(self) -> tuple[str, ...]:
        return self.sources + self.targets

    @property
    def needs_model(self) -> bool:
        terms = (inner for term in self.formulas for inner in terms_in(term))
        return any(isinstance(term, Formula) and term.operation == FRESH for term in terms)

    def with_keys(self, keys: Iterable[str]) -> "Entry":
        """`keys` has one for each of `all_keys`, in that order."""
        given = iter(keys)
        new_sources = {old: next(given) for old in self.sources}
        return replace(
            self,
            sources=tuple(dict.fromkeys(new_sources.values())),
            targets=tuple(given),
            formulas=tuple(_with_keys(term, new_sources) for term in self.formulas),
        )


def _with_keys(term: Term, new_keys: Mapping[str, str]) -> Term:
    if isinstance(term, str):
        return new_keys[term]
    return replace(term, operands=tuple(_with_keys(inner, new_keys) for inner in term.operands))


@dataclass(frozen=True, slots=True, kw_only=True)
class Block:
    """One `[[change]]`. docs/recipes.md explains the fields."""

    does: str = ""
    cost: Cost = Cost.NOTHING
    same_round: bool = False
    entries: tuple[Entry, ...] = ()
    beside: str | None = None
    partial: bool = False
    convert: str | None = None
    # Retag, set metadata and configure.
    keyless_steps: tuple[Step, ...] = ()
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
    def entries(self) -> list[Entry]:
        return [entry for block in self.blocks for entry in block.entries]

    @property
    def extracts(self) -> bool:
        return any(entry.action is Action.EXTRACT for entry in self.entries)

    @property
    def needing_model(self) -> list[Entry]:
        return [entry for entry in self.entries if entry.needs_model]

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
