"""Collects what was seen while a program runs, and makes the report when it has ended."""

from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass

from checkpoint_doctor.config.settings import Config
from checkpoint_doctor.core.facts import Reader
from checkpoint_doctor.core.findings import LEVELS, Finding, Location, Safety, Severity
from checkpoint_doctor.core.results.files import AppliedRepair, FileReport
from checkpoint_doctor.core.text import count_text, list_text
from checkpoint_doctor.diagnosis.screening import Screen
from checkpoint_doctor.patching.cures import SourceFix
from checkpoint_doctor.probe.hooks.drill.events import DrillEvent
from checkpoint_doctor.probe.hooks.events import Located, StrideCall, WatchedCall
from checkpoint_doctor.rules.diagnose import as_finding
from checkpoint_doctor.rules.registry import GROUPS, RULES
from checkpoint_doctor.watching.event import Event
from checkpoint_doctor.watching.item import Item
from checkpoint_doctor.watching.ledger import WeightAccounts
from checkpoint_doctor.watching.observed import Failure, Observed
from checkpoint_doctor.watching.unexplained import uncaught

_UNWATCHED = (
    "No process that imports torch was watched. Python must read PYTHONPATH for that: -I, -E and "
    "-S keep it from doing so, as does a script that replaces the variable, or a container."
)


@dataclass(slots=True)
class _Entry:
    path: str | None
    process: int
    # Asked at the end, since it may depend on what the program does later.
    items: Callable[[], Iterable[Item]]
    # The text of an error, for as long as the program may have caught it.
    pending: str | None
    is_mended: bool = False


class Journal:
    def __init__(self, config: Config, program: str, fix: bool) -> None:
        self.config, self.program, self.fix = config, program, fix
        self.counts: Counter[str] = Counter()
        self.ledger = WeightAccounts()
        self.has_ended_well = False
        # The calls that made tensors non-contiguous in a DataLoader's workers.
        self.worker_calls: list[StrideCall] = []
        # The lines whose mended views the program has written through.
        self.written: set[Location] = set()
        self.observed = Observed()
        # In a trial: which files the program may unpickle. None lets it open any.
        self.screen: Screen | None = None
        # In a drill: what answers its hooks.
        self.drill: Callable[[DrillEvent], bool] = bool
        self.formats: dict[str, str] = {}
        self._entries: dict[object, _Entry] = {}
        self._mendings: dict[str, _Entry] = {}
        # The processes that ended in an error which no event explains.
        self._unexplained: set[int] = set()
        self._without_entry: list[Failure] = []
        self._notes: dict[str, None] = {}

    @property
    def trains(self) -> bool:
        """A script that only evaluates often makes its optimizer all the same."""
        only_predicts = (
            self.has_ended_well and self.ledger.has_predicted and not self.ledger.has_stepped
        )
        return bool(self.counts["optimizer"]) and not only_predicts

    def note(self, text: str) -> None:
        self._notes[text] = None

    def add(
        self,
        event: Event[WatchedCall],
        items: list[Item],
        *,
        is_mended: bool = False,
        is_about_to_fail: bool = False,
    ) -> None:
        """The items of a call that has failed are reported only if its error is not caught."""
        pending = "" if is_about_to_fail else event.data["text"]
        if items:
            entry = _Entry(event.path, event.process, lambda: items, pending, is_mended)
            self._entries[event.data["token"]] = entry

    def record(
        self, event: Event[Located], items: Callable[[], list[Item]], *, is_mended: bool = False
    ) -> None:
        """`items` is called when the program has ended."""
        self._entries[object()] = _Entry(event.path, event.process, items, None, is_mended)

    def may_mend(self, event: Event[Located], item: Item) -> bool:
        repair, selection = (
            item.diagnosis.repair,
            self.config.options_for(event.path or self.program).selection,
        )
        is_safe = repair is not None and repair.safety is Safety.SAFE
        return (
            self.fix
            and is_safe
            and selection.narrow(as_finding(item.rule, item.diagnosis)) is not None
        )

    def if_mended(self, event: Event[WatchedCall], items: list[Item]) -> None:
        """`items` are reported as repairs, in place of the event's own, if the hook succeeds."""
        self._mendings[event.data["token"]] = _Entry(event.path, event.process, lambda: items, None)

    def mended(self, token: str) -> None:
        if token in self._mendings:
            self._entries[token] = self._mendings.pop(token)
        self._entries[token].is_mended = True

    def failed(self, process: int, token: str | None, failure: Failure) -> None:
        """An error that a worker handed over is known again by its text."""
        explaining = [
            entry
            for key, entry in self._entries.items()
            if key == token
            or (entry.process != process and entry.pending and entry.pending in failure.text)
        ]
        for entry in explaining:
            entry.pending = None
        self.observed.failures.append(failure)
        if not explaining:
            self._without_entry.append(failure)
        if not explaining and token is None:
            self._unexplained.add(process)

    def _caught_reads(self) -> None:
        """A program that catches the error of a file often fails later, with no model."""
        for entry in self._entries.values():
            is_caught = entry.pending is not None and entry.process in self._unexplained
            # A second try may have opened it.
            was_opened = entry.path in self.observed.opened_checkpoints
            kinds = ("Damage",) if was_opened else ("Damage", "Loading")
            rules = (RULES[item.rule] for item in entry.items()) if is_caught else ()
            if any(rule in GROUPS[kind] for rule in rules for kind in kinds):
                entry.pending = None
                self.note(f"The program caught the error from {entry.path}, and failed later.")

    def _items(self) -> Iterator[tuple[str, Item, bool]]:
        for entry in self._entries.values():
            for item in entry.items() if entry.pending is None or entry.is_mended else ():
                yield entry.path or self.program, item, entry.is_mended
        for path, item in self.ledger.items(trains=self.trains):
            yield path or self.program, item, False

    def _with_uncaught_errors(self) -> Iterator[tuple[str, Item, bool]]:
        """Add what `explain` knows of each error at whose lines there is no finding."""
        covered: set[Location] = set()
        for path, item, is_mended in self._items():
            if item.diagnosis.severity is Severity.ERROR and not is_mended:
                covered.update(item.diagnosis.locations[:1])
            yield path, item, is_mended
        has_loaded = bool(self.counts["load"] or self.counts["read"])
        for failure in self._without_entry:
            if covered.isdisjoint(failure.lines):
                for item in uncaught(failure, has_loaded=has_loaded):
                    yield self.program, item, False

    def conclude(self) -> tuple[list[FileReport], list[SourceFix]]:
        """Return a report for each checkpoint that has something to say, and last the program's."""
        findings: dict[str, list[Finding]] = {}
        repairs: dict[str, list[AppliedRepair]] = {}
        suppressed: Counter[str] = Counter()
        paths: dict[tuple[object, ...], dict[str, None]] = {}
        cures: list[SourceFix] = []
        self._caught_reads()
        self.observed.accounts = self.ledger.accounts
        self.observed.trains = self.trains
        for path, item, is_mended in self._with_uncaught_errors():
            whole = as_finding(item.rule, item.diagnosis, Reader.PROGRAM)
            repair = item.diagnosis.repair
            # Every rank finds the same, perhaps each in a file of its own.
            same = (
                item.rule,
                whole.severity,
                whole.locations,
                item.keys_vary or whole.keys,
                is_mended,
            )
            is_new = same not in paths
            paths.setdefault(same, {})[path] = None
            if not is_new:
                continue
            finding = self.config.options_for(path).selection.narrow(whole)
            if not is_mended:
                suppressed[path] += finding != whole
                findings.setdefault(path, []).extend(filter(None, [finding]))
            elif finding is not None and finding.repair is Safety.SAFE and repair is not None:
                action = f"{repair.action}, at {finding.locations[0]}"
                done = AppliedRepair(
                    rule=item.rule, safety=Safety.SAFE, action=action, keys=finding.keys
                )
                repairs.setdefault(path, []).append(done)
            cures += [cure for cure in item.cures if finding and cure.at not in self.written]
        for (rule, *_), (first, *others) in paths.items():
            if others:
                self.note(f"The {rule} finding of {first} was also made for {list_text(others)}.")
        files = [
            FileReport(
                path=path,
                format=self.formats.get(path, "unknown"),
                findings=tuple(
                    sorted(findings.get(path, ()), key=lambda f: -LEVELS.index(f.severity))
                ),
                suppressed=suppressed[path],
                repairs=tuple(repairs.get(path, ())),
                notes=(self._coverage(), *self._notes) if path == self.program else (),
            )
            for path in [
                *{p: None for p in (*findings, *repairs) if p != self.program},
                self.program,
            ]
        ]
        return files, cures

    def _coverage(self) -> str:
        if not self.counts["process"]:
            return _UNWATCHED
        # A file that is read is often passed on to a load, and is then not a second one.
        loads = max(self.counts["load"], self.counts["read"])
        seen = [count_text(loads, "load"), count_text(self.counts["save"], "save")]
        processes = count_text(self.counts["process"], "process", "processes")
        return f"Watched {list_text(seen)} in {processes}."
