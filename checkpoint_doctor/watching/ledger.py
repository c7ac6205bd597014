"""Judges the accounts of a program's weights once, after all its loads."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from typing import NamedTuple

from checkpoint_doctor.core.findings import Location, Severity, Side
from checkpoint_doctor.core.loaders import FROM_PRETRAINED
from checkpoint_doctor.core.steps import Repair
from checkpoint_doctor.core.ways import Cost
from checkpoint_doctor.matching.fit import Fit
from checkpoint_doctor.matching.heads import is_head
from checkpoint_doctor.matching.names import part_of
from checkpoint_doctor.probe.hooks.events import Account, Ran, Weight
from checkpoint_doctor.project.nearby import shown
from checkpoint_doctor.rules.interface import Diagnosis
from checkpoint_doctor.rules.program.discarded_weights import Discarded
from checkpoint_doctor.rules.program.reinitialized_weights import InitialisedAgain
from checkpoint_doctor.rules.program.unloaded_weights import Counterpart, NotLoaded, WentNowhere
from checkpoint_doctor.watching.event import location, site_of
from checkpoint_doctor.watching.item import Item

# Fine-tuning adds a few new layers anywhere, such as adapters or a stem for other channels.
_LEAST_SHARE_FOR_FINE_TUNING = 0.9


class Match(NamedTuple):
    """What a file has for one of a model's weights, and the rule that says why it is not taken."""

    rule: str
    counterpart: Counterpart
    is_guess: bool


@dataclass(frozen=True, slots=True)
class LoadAttempt:
    """A file or a state dict, held against the model that it was meant for."""

    path: str | None
    site: Location
    # The tokens of that model's weights, each with its match if it has one.
    matches: dict[str, Match | None]
    # Whether a loader was given it. Otherwise the program may have chosen a part of the file.
    was_given: bool = False
    # What `run --fix` would do, by rule.
    repairs: dict[str, Repair] = field(default_factory=dict)
    # The keys that a loader was given, if it took none of them and raised no error.
    refused: tuple[str, ...] = ()


def matches_in(fit: Fit, tokens: dict[str, str], is_nested: bool) -> dict[str, Match | None]:
    """`tokens` are by name. `is_nested`: the loader was given the dict round the weights."""
    plain = "nested-weights" if is_nested else "missing-key"
    found = {wanted.name: (plain, tensor, False) for tensor, wanted in fit.pairs}
    for claim in fit.claims:
        for move in claim.moves:
            for name in move.targets if move.sources else ():
                found[name] = claim.rule, move.sources[0], claim.cost is Cost.GUESS

    def match(name: str) -> Match | None:
        if name not in found or name not in fit.model.tensors:
            return None
        rule, tensor, is_guess = found[name]
        shape = fit.model.tensors[name].shape or ()
        return Match(rule, Counterpart(name, shape, tensor.key, tensor.view.shape), is_guess)

    return {token: match(name) for name, token in tokens.items()}


@dataclass(slots=True)
class _Book:
    """One model's latest account, and its first call since."""

    account: Account
    process: int
    ran: Ran | None = None


class WeightAccounts:
    def __init__(self) -> None:
        self.attempts: list[LoadAttempt] = []
        self.has_predicted = self.has_stepped = False
        self._open: dict[str, _Book] = {}
        # Training has changed their weights, so no later load can mend them.
        self._closed: list[_Book] = []
        self._placed: dict[str, set[str]] = {}

    def enter(self, account: Account, process: int) -> None:
        for token in account["replaces"]:
            self._open.pop(token, None)
        # A load into a part changes the account of the whole.
        for book in self._open.values():
            weights = book.account["weights"]
            for token in weights.keys() & account["weights"].keys():
                weights[token] = {**account["weights"][token], "name": weights[token]["name"]}
        self._open[account["token"]] = _Book(account, process)
        for weight in account["weights"].values():
            if weight["path"] is not None and weight["key"] is not None:
                self._placed.setdefault(shown(weight["path"]), set()).add(weight["key"])

    def ran(self, ran: Ran) -> None:
        self.has_predicted |= ran["predicts"]
        if ran["token"] in self._open:
            self._open[ran["token"]].ran = ran

    def close(self, process: int) -> None:
        self.has_stepped = True
        for token in [token for token, book in self._open.items() if book.process == process]:
            self._closed.append(self._open.pop(token))

    @property
    def accounts(self) -> list[Account]:
        return [book.account for book in (*self._closed, *self._open.values())]

    def items(self, trains: bool) -> Iterator[tuple[str | None, Item]]:
        """Yield each finding with the file that it is about."""
        told: set[str] = set()
        faulted: set[str | None] = set()
        for book in (*self._closed, *self._open.values()):
            lacking = {
                token: weight
                for token, weight in book.account["weights"].items()
                if weight["origin"] == "initial" and token not in told and _can_matter(weight)
            }
            told.update(lacking)
            judge = _Judge(book, self.attempts, trains, self._unplaced(book.account))
            for path, item in judge.items(lacking):
                faulted.add(path)
                yield path, item
        yield from (found for found in self._left_over() if found[0] not in faulted)

    def _unplaced(self, account: Account) -> dict[str, tuple[str, ...]]:
        """Return, by file, the keys that went to no model at all."""
        return {
            shown(path): tuple(key for key in keys if key not in self._placed.get(shown(path), ()))
            for path, keys in account["unplaced"].items()
        }

    def _left_over(self) -> Iterator[tuple[str | None, Item]]:
        refused = {a.path: a for a in self.attempts if a.refused and a.path not in self._placed}
        for path, attempt in refused.items():
            facts = WentNowhere(count=len(attempt.refused), is_whole_file=True)
            found = Diagnosis(Severity.ERROR, Side.PAIR, attempt.refused, facts=facts)
            if path is not None:
                yield path, Item("unexpected-key", found).at(attempt.site)
        sites = {
            path: (keys, site_of(account["stack"]))
            for account in self.accounts
            for path, keys in self._unplaced(account).items()
        }
        for path, (left, site) in sites.items():
            if left and path in self._placed:
                facts = WentNowhere(count=len(left), is_whole_file=False)
                found = Diagnosis(Severity.INFO, Side.PAIR, left, facts=facts)
                yield path or None, Item("unexpected-key", found).at(site)


def _can_matter(weight: Weight) -> bool:
    """PEFT keeps the original of a layer that it saves whole, and runs its copy."""
    name = weight["name"]
    return ".original_module." not in f".{name}" and not FROM_PRETRAINED.why_optional(name)


class _Judge:
    def __init__(
        self,
        book: _Book,
        attempts: list[LoadAttempt],
        trains: bool,
        unplaced: dict[str, tuple[str, ...]],
    ) -> None:
        self.left_over = next((key for keys in unplaced.values() for key in keys), None)
        self.account, self.ran, self.trains = book.account, book.ran, trains
        self.weights, self.attempts = book.account["weights"], attempts
        self.sizes = {w["name"]: w["parameter_count"] for w in self.weights.values()}
        self.sizes = {name: size for name, size in self.sizes.items() if size}
        fresh = sum(w["parameter_count"] for w in self.weights.values() if w["origin"] == "initial")
        self.share = 1 - fresh / max(sum(self.sizes.values()), 1)
        self.path = shown(self.account["path"]) if self.account["path"] else None
        self.site = site_of(self.account["stack"])

    def items(self, lacking: dict[str, Weight]) -> Iterator[tuple[str | None, Item]]:
        if self.account["is_discarded"]:
            facts = Discarded(model=self.account["name"])
            found = Diagnosis(Severity.ERROR, Side.MODEL, (), facts=facts)
            if lacking and not self.trains:
                yield self.path, Item("discarded-weights", found).at(self.site)
            return
        if again := [weight for weight in lacking.values() if weight["loaded_at"]]:
            yield self.path, self._initialised_again(again)
        # A wrong prefix or size has all its layer's tensors under one rule.
        groups: dict[tuple[int | None, str], dict[str, Weight]] = {}
        for token, weight in lacking.items():
            number = self._attempt_on(token)
            match = None if number is None else self.attempts[number].matches[token]
            if not weight["loaded_at"]:
                rule = match.rule if match else "missing-key"
                groups.setdefault((number, rule), {})[token] = weight
        for (number, rule), weights in groups.items():
            attempt = None if number is None else self.attempts[number]
            if item := self._not_loaded(attempt, rule, weights):
                yield (attempt and attempt.path) or self.path, item

    def _attempt_on(self, token: str) -> int | None:
        """Return the latest attempt that has something for a weight, or else the latest on it."""
        numbers = [n for n, attempt in enumerate(self.attempts) if token in attempt.matches]
        return max(numbers, key=lambda n: (bool(self.attempts[n].matches[token]), n), default=None)

    def _used(self, weights: Iterable[Weight]) -> list[Weight]:
        return [weight for weight in weights if self.ran and weight["layer"] in self.ran["used"]]

    def _predicts_with(self, weights: Iterable[Weight]) -> bool:
        return bool(self.ran and self.ran["predicts"] and not self.trains and self._used(weights))

    def _initialised_again(self, weights: list[Weight]) -> Item:
        names = tuple(weight["name"] for weight in weights)
        is_usual = is_head(names, self.sizes) and not self._predicts_with(weights)
        facts = InitialisedAgain(loaded_share=self.share, is_head=is_usual)
        found = Diagnosis(_severity(is_usual), Side.MODEL, names, facts=facts)
        lines = [location(w["initialised_at"]) for w in weights if w["initialised_at"]]
        loaded_at = site_of(weights[0]["loaded_at"] or ())
        return Item("reinitialized-weights", found).at(*lines[:1], loaded_at)

    def _not_loaded(
        self, attempt: LoadAttempt | None, rule: str, weights: dict[str, Weight]
    ) -> Item | None:
        matches = list(filter(None, map(attempt.matches.get, weights))) if attempt else []
        names = tuple(weight["name"] for weight in weights.values())
        predicts = self._predicts_with(weights.values())
        is_a_head = is_head(names, self.sizes)
        # An old head and a new one have much the same shapes.
        if is_a_head and all(match.is_guess for match in matches):
            rule, matches = "missing-key", []
        if not (predicts or matches or any(weight["is_offered"] for weight in weights.values())):
            return None
        is_idle = bool(self.ran and self.ran["is_complete"] and not self._used(weights.values()))
        is_in_the_file = any(
            match.counterpart.shape == match.counterpart.file_shape and not match.is_guess
            for match in (matches if attempt and attempt.was_given else ())
        )
        is_to_be_trained = self.trains and not is_in_the_file and self._is_a_new_part(names)
        is_usual = not predicts and (is_idle or is_a_head or is_to_be_trained)
        facts = NotLoaded(
            model=self.account["name"],
            count=len(names),
            total=len(self.weights),
            loaded_share=self.share,
            predicts=predicts,
            trains=self.trains,
            is_usual=is_usual,
            example=matches[0].counterpart if matches else None,
            left_over=self.left_over,
        )
        repair = attempt.repairs.get(rule) if attempt and not is_usual else None
        found = Diagnosis(_severity(is_usual), Side.PAIR, names, repair=repair, facts=facts)
        return Item(rule, found).at(attempt.site if attempt else self.site)

    def _is_a_new_part(self, names: tuple[str, ...]) -> bool:
        """Tell whether the file fits other parts of the model in full, as a backbone does."""
        loaded = {
            part_of(weight["name"])
            for weight in self.weights.values()
            if weight["origin"] == "file" and weight["parameter_count"]
        }
        is_apart = bool(loaded) and loaded.isdisjoint(map(part_of, names))
        return is_apart or self.share >= _LEAST_SHARE_FOR_FINE_TUNING


def _severity(is_usual: bool) -> Severity:
    return Severity.INFO if is_usual else Severity.ERROR
