"""One search, from the model's signature to the arguments that fit."""

import re
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cache
from typing import Any

from checkpoint_doctor.core.model import ArgumentChange
from checkpoint_doctor.core.progress import Advance, Progress
from checkpoint_doctor.model.search.bench import (
    SECONDS,
    UNBUILT_COST,
    Ask,
    BudgetSpentError,
    Build,
    Builds,
    Held,
)
from checkpoint_doctor.model.search.descent import Descent
from checkpoint_doctor.model.search.doubts import doubts_about
from checkpoint_doctor.model.search.first_build import FirstBuild, add_optional_fields
from checkpoint_doctor.model.search.knobs import Values, arguments_for, knobs_from, leaves
from checkpoint_doctor.model.search.variants import Variant, project_variants, words_used
from checkpoint_doctor.model.spec import ModelSpec, SpecKind
from checkpoint_doctor.model.stored import StoredArguments

_TIDYING_SECONDS = 1.5
_MOST_CHOICES = 24
# One variant of the project may take this part of the time for all.
_SHARES = 8


@dataclass(frozen=True, slots=True)
class Found:
    # All that the model is to be given, the user's own included.
    arguments: dict[str, Any]
    # The arguments that had a value, and need another.
    changes: tuple[ArgumentChange, ...]
    doubts: tuple[str, ...]
    # How far the model still is from the file; 0 where it fits.
    cost: int
    # Whether the search ended before it had tried each argument.
    cut_short: bool
    # The project's variants that fit, of which the first was taken.
    sources: tuple[str, ...] = ()


@dataclass(frozen=True, slots=True)
class Unbuilt:
    """The model built with none of the arguments that were tried."""

    builds: int
    arguments: dict[str, Any]
    error: str
    # Set where the cause is a package that is not installed.
    needs_package: str | None


@dataclass(frozen=True, slots=True)
class ArgumentSearch:
    ask: Ask
    spec: ModelSpec
    held: Held
    stored: StoredArguments
    # The path of the checkpoint.
    path: str
    # The user's own arguments are varied only where the model builds with them.
    builds_as_given: bool
    as_saved: bool = False
    seconds: float = SECONDS

    def run(self, progress: Progress) -> Found | Unbuilt:
        """What was recorded comes first; then a variant of the project; then any size that fits."""
        signature = self.ask("signature", spec=self.spec.as_request())
        total = round(1000 * (self.seconds + _TIDYING_SECONDS))
        with progress("searching for arguments", total) as advance:
            plain = cache(lambda: self._from(Variant("", {}), signature, advance))
            is_recorded = not self.stored.fields.keys().isdisjoint(words_used(signature))
            if is_recorded and isinstance(own := plain(), Found) and not (own.cost or own.doubts):
                return own
            if not (nearest := self._nearest_variants(signature)):
                return plain()
            found = self._from(nearest[0], signature, advance)
            if isinstance(found, Found) and not found.cost:
                return replace(found, sources=tuple(dict.fromkeys(own.source for own in nearest)))
            return min(plain(), found, key=_cost)

    def _bench(self, variant: Variant, signature: dict[str, Any], advance: Advance) -> Builds:
        spec = replace(self.spec, arguments=variant.arguments | self.spec.arguments)
        knobs = {
            path: replace(knob, given=knob.given and path[0] in self.spec.arguments)
            for path, knob in knobs_from(signature["rows"], spec.arguments).items()
        }
        return Builds(self.ask, spec, knobs, self.held, advance, self.as_saved, self.seconds)

    def _nearest_variants(self, signature: dict[str, Any]) -> list[Variant]:
        """Return those that fit; or else the nearest, if it is nearer than the model as given."""
        variants = project_variants(signature, self.path)
        if variants:
            variants.insert(0, Variant("", {}))
        costs: list[tuple[int, int, Variant]] = []
        seconds_left = self.seconds
        # One build each is cheap. Only if none fits are the arguments that they lack guessed.
        for guesses in (False, True):
            for variant in variants if all(cost for cost, _, _ in costs) else ():
                bench = self._bench(variant, signature, lambda _: None)
                spare = seconds_left if guesses else seconds_left - self.seconds / 2
                bench.seconds_left = allowed = min(spare, self.seconds / _SHARES)
                with suppress(BudgetSpentError):
                    if guesses:
                        FirstBuild(bench, self.stored, signature).find()
                    else:
                        bench.run({})
                seconds_left -= allowed - bench.seconds_left
                if bench.best is not None:
                    # Of two that fit, the one that left less to guess is more the project's own.
                    guessed = sum(value != {} for value in bench.best.values.values())
                    costs.append((bench.best.cost, guessed, variant))
        for entry in [own for own in costs if not own[2].source and not self.builds_as_given]:
            # A variant that leaves as much to guess as none does is about something else.
            costs = [own for own in costs if own[1] < entry[1]]
        costs.sort(key=lambda entry: entry[:2])
        best = [own for *cost, own in costs if tuple(cost) == costs[0][:2]]
        if not best or not best[0].source:
            return []
        return best[:1] if costs[0][0] else best

    def _from(
        self, variant: Variant, signature: dict[str, Any], advance: Advance
    ) -> Found | Unbuilt:
        bench, stored = self._bench(variant, signature, advance), self.stored
        first = FirstBuild(bench, stored, signature)
        descent = Descent(bench, with_given=self.builds_as_given)
        with suppress(BudgetSpentError):
            if (start := first.find()) is not None:
                if self.spec.kind is not SpecKind.PRETRAINED and (start.cost or not variant.source):
                    _learn_choices(bench, start)
                start = _with_stored(bench, start, stored)
                bench.best = min(descent.run(start), bench.best or start, key=lambda a: a.cost)
        if bench.best is None:
            values = first.nearest.values if first.nearest else {}
            reply = first.nearest.reply if first.nearest else {}
            arguments = arguments_for(bench.spec.arguments, values)
            return Unbuilt(
                bench.builds, arguments, reply.get("error", ""), reply.get("needs_package")
            )
        bench.allow(_TIDYING_SECONDS)
        best, needless = _tidied(bench, bench.best, stored)
        known = {p for p in bench.knobs if bench.value(best.values, p) in stored.values_for(p)}
        taken = {p: v for p, v in leaves(variant.arguments, ()) if p[0] not in self.spec.arguments}
        best, doubts = doubts_about(descent, best, known | (taken.keys() - best.values.keys()))
        # The changes are told against the model as it was given, and not against the variant.
        before = (
            bench.knobs | dict.fromkeys(taken) | knobs_from(signature["rows"], self.spec.arguments)
        )
        changes = tuple(
            ArgumentChange(".".join(path), knob and knob.default, value)
            for path, value in (taken | best.values).items()
            for knob in [before[path]]
            if path not in needless and not (knob and (knob.required or knob.default == value))
        )
        arguments = arguments_for(bench.spec.arguments, best.values)
        return Found(arguments, changes, doubts, best.cost, not descent.tried_each)


def _cost(result: Found | Unbuilt) -> int:
    return result.cost if isinstance(result, Found) else UNBUILT_COST


def _learn_choices(bench: Builds, start: Build) -> None:
    """A constructor compares a text that it does not know with its choices, or lists them."""
    add_optional_fields(bench, start)
    for path, knob in list(bench.knobs.items()):
        if (
            knob.is_varied
            and len(knob.choices) < 2
            and isinstance(bench.value(start.values, path), str)
        ):
            reply = bench.run(start.values | {path: "?"}, [path]).reply
            listed = re.findall(r"[{\[(]([^{\[(]*,.*?)[}\])]", reply.get("error", ""))
            words = re.findall(r"[A-Za-z][\w-]*", " ".join(listed)) or reply.get("words", [])
            # It has a branch for any other text, which usually leaves a part out.
            words = ["none", *words] if "shapes" in reply else words
            seen = dict.fromkeys(
                [*knob.choices, *reply["choices"].get(path, ()), *words[:_MOST_CHOICES]]
            )
            bench.knobs[path] = replace(knob, choices=tuple(seen))


def _with_stored(bench: Builds, start: Build, stored: StoredArguments) -> Build:
    """Take all that is stored, or else each stored value that does no harm."""
    values: Values = {
        path: known[0]
        for path, knob in bench.knobs.items()
        if knob.is_varied and not knob.given and (known := stored.values_for(path))
    }
    if (whole := bench.run(start.values | values)).cost <= start.cost:
        return whole
    for path, value in values.items():
        start = min(bench.run(start.values | {path: value}), start, key=lambda a: a.cost)
    return start


def _tidied(bench: Builds, best: Build, stored: StoredArguments) -> tuple[Build, set[object]]:
    """Undo each change that the fit does not need. Return also the stored ones, which stay."""
    needless: set[object] = set()
    with suppress(BudgetSpentError):
        for path, value in list(best.values.items()):
            knob = bench.knobs[path]
            if not knob.required:
                without = bench.run({p: v for p, v in best.values.items() if p != path})
                if without.cost <= best.cost and value in stored.values_for(path):
                    needless.add(path)
                elif without.cost <= best.cost:
                    best = without
            elif type(value) is int and knob.choices:
                # A number was only the first guess for a flag or a text.
                options = (bench.run(best.values | {path: choice}) for choice in knob.choices)
                best = next((option for option in options if option.builds_like(best)), best)
    return best, needless
