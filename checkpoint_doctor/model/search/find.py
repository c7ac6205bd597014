"""One search, from the model's signature to the arguments that fit."""

import re
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cache
from typing import Any, NamedTuple

from checkpoint_doctor.core.model import ArgumentChange
from checkpoint_doctor.core.progress import Advance, Progress
from checkpoint_doctor.model.search.builds import (
    SECONDS,
    UNBUILT_COST,
    BudgetSpentError,
    Build,
    Builds,
    Held,
    Outline,
)
from checkpoint_doctor.model.search.descent import Descent
from checkpoint_doctor.model.search.doubts import doubts_about
from checkpoint_doctor.model.search.first_build import FirstBuild, add_optional_fields
from checkpoint_doctor.model.search.knobs import (
    ArgumentKnob,
    Path,
    Values,
    arguments_for,
    knobs_from,
    leaves,
)
from checkpoint_doctor.model.search.variants import Variant, project_variants, words_used
from checkpoint_doctor.model.spec import ModelSpec, SpecKind
from checkpoint_doctor.model.stored import StoredArguments

_TIDYING_SECONDS = 1.5
_MOST_CHOICES = 24
# Of the time for all of the project's variants.
_SHARE_FOR_ONE_VARIANT = 1 / 8
_AS_GIVEN = Variant("", {})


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


class _Score(NamedTuple):
    """How well a variant does. Of two that fit, the one that leaves less to guess is better."""

    cost: int
    guess_count: int


@dataclass(frozen=True, slots=True)
class ArgumentSearch:
    outline: Outline
    spec: ModelSpec
    signature: dict[str, Any]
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
        total = round(1000 * (self.seconds + _TIDYING_SECONDS))
        with progress("searching for arguments", total) as advance:
            without_variant = cache(lambda: self._search_from(_AS_GIVEN, advance))
            if not self.stored.fields.keys().isdisjoint(words_used(self.signature)):
                found = without_variant()
                if isinstance(found, Found) and not found.cost and not found.doubts:
                    return found
            if not (nearest := self._nearest_variants()):
                return without_variant()
            found = self._search_from(nearest[0], advance)
            if isinstance(found, Found) and not found.cost:
                return replace(found, sources=tuple(dict.fromkeys(v.source for v in nearest)))
            return min(without_variant(), found, key=_cost)

    def _builds_for(self, variant: Variant, advance: Advance) -> Builds:
        spec = replace(self.spec, arguments=variant.arguments | self.spec.arguments)
        knobs = {
            path: replace(knob, given=knob.given and path[0] in self.spec.arguments)
            for path, knob in knobs_from(self.signature["rows"], spec.arguments).items()
        }
        return Builds(self.outline, spec, knobs, self.held, advance, self.as_saved, self.seconds)

    def _nearest_variants(self) -> list[Variant]:
        """Return those that fit; or else the nearest, if it is nearer than the model as given."""
        variants = project_variants(self.signature, self.path)
        scored = self._scored([_AS_GIVEN, *variants]) if variants else []
        as_given = [score.guess_count for score, variant in scored if variant is _AS_GIVEN]
        if as_given and not self.builds_as_given:
            # A variant that saves no guess is about something else.
            scored = [(s, variant) for s, variant in scored if s.guess_count < min(as_given)]
        if not scored:
            return []
        best = min(score for score, _ in scored)
        nearest = [variant for score, variant in scored if score == best]
        if nearest[0] is _AS_GIVEN:
            return []
        return nearest[:1] if best.cost else nearest

    def _scored(self, variants: list[Variant]) -> list[tuple[_Score, Variant]]:
        """One build each is cheap. Only if none fits are the arguments that they lack guessed."""
        scored: list[tuple[_Score, Variant]] = []
        seconds_left = 0.0
        for may_guess in (False, True):
            seconds_left += self.seconds / 2
            for variant in variants:
                builds = self._builds_for(variant, lambda _: None)
                allowed = min(seconds_left, self.seconds * _SHARE_FOR_ONE_VARIANT)
                builds.seconds_left = allowed
                with suppress(BudgetSpentError):
                    if may_guess:
                        FirstBuild(builds, self.stored, self.signature).find()
                    else:
                        builds.run({})
                seconds_left -= allowed - builds.seconds_left
                if builds.best is not None:
                    guess_count = sum(value != {} for value in builds.best.values.values())
                    scored.append((_Score(builds.best.cost, guess_count), variant))
            if any(not score.cost for score, _ in scored):
                break
        return scored

    def _search_from(self, variant: Variant, advance: Advance) -> Found | Unbuilt:
        builds, stored = self._builds_for(variant, advance), self.stored
        first = FirstBuild(builds, stored, self.signature)
        descent = Descent(builds, with_given=self.builds_as_given)
        with suppress(BudgetSpentError):
            if (start := first.find()) is not None:
                if self.spec.kind is not SpecKind.PRETRAINED and (start.cost or not variant.source):
                    _learn_choices(builds, start)
                start = _with_stored(builds, start, stored)
                builds.best = min(descent.run(start), builds.best or start, key=lambda a: a.cost)
        if builds.best is None:
            values = first.nearest.values if first.nearest else {}
            reply = first.nearest.reply if first.nearest else {}
            arguments = arguments_for(builds.spec.arguments, values)
            return Unbuilt(
                builds.count, arguments, reply.get("error", ""), reply.get("needs_package")
            )
        builds.allow(_TIDYING_SECONDS)
        best, needless = _tidied(builds, builds.best, stored)
        known = {p for p in builds.knobs if builds.value(best.values, p) in stored.values_for(p)}
        taken = {p: v for p, v in leaves(variant.arguments, ()) if p[0] not in self.spec.arguments}
        best, doubts = doubts_about(descent, best, known | (taken.keys() - best.values.keys()))
        # Changes are reported against the model as it was given, and not against the variant.
        before = {path: knob for path, knob in builds.knobs.items() if path not in taken}
        before |= knobs_from(self.signature["rows"], self.spec.arguments)
        needed = {p: value for p, value in (taken | best.values).items() if p not in needless}
        arguments = arguments_for(builds.spec.arguments, best.values)
        return Found(arguments, _changes(before, needed), doubts, best.cost, not descent.tried_each)


def _changes(before: dict[Path, ArgumentKnob], values: Values) -> tuple[ArgumentChange, ...]:
    """A required argument had no value before, so it is not a change."""
    changes = []
    for path, value in values.items():
        knob = before.get(path)
        if knob is None or (not knob.required and knob.default != value):
            changes.append(ArgumentChange(".".join(path), knob and knob.default, value))
    return tuple(changes)


def _cost(result: Found | Unbuilt) -> int:
    return result.cost if isinstance(result, Found) else UNBUILT_COST


def _learn_choices(builds: Builds, start: Build) -> None:
    """A constructor compares a text that it does not know with its choices, or lists them."""
    add_optional_fields(builds, start)
    for path, knob in list(builds.knobs.items()):
        if (
            knob.is_varied
            and len(knob.choices) < 2
            and isinstance(builds.value(start.values, path), str)
        ):
            reply = builds.run(start.values | {path: "?"}, [path]).reply
            listed = re.findall(r"[{\[(]([^{\[(]*,.*?)[}\])]", reply.get("error", ""))
            words = re.findall(r"[A-Za-z][\w-]*", " ".join(listed)) or reply.get("words", [])
            # It has a branch for any other text, which usually leaves a part out.
            words = ["none", *words] if "shapes" in reply else words
            seen = dict.fromkeys(
                [*knob.choices, *reply["choices"].get(path, ()), *words[:_MOST_CHOICES]]
            )
            builds.knobs[path] = replace(knob, choices=tuple(seen))


def _with_stored(builds: Builds, start: Build, stored: StoredArguments) -> Build:
    """Take all that is stored, or else each stored value that does no harm."""
    values: Values = {
        path: known[0]
        for path, knob in builds.knobs.items()
        if knob.is_varied and not knob.given and (known := stored.values_for(path))
    }
    if (whole := builds.run(start.values | values)).cost <= start.cost:
        return whole
    for path, value in values.items():
        start = min(builds.run(start.values | {path: value}), start, key=lambda a: a.cost)
    return start


def _tidied(builds: Builds, best: Build, stored: StoredArguments) -> tuple[Build, set[object]]:
    """Undo each change that the fit does not need. Stored values stay, and are returned too."""
    needless: set[object] = set()
    with suppress(BudgetSpentError):
        for path, value in list(best.values.items()):
            knob = builds.knobs[path]
            if not knob.required:
                without = builds.run({p: v for p, v in best.values.items() if p != path})
                if without.cost <= best.cost and value in stored.values_for(path):
                    needless.add(path)
                elif without.cost <= best.cost:
                    best = without
            elif type(value) is int and knob.choices:
                # A number was only the first guess for a flag or a text.
                options = (builds.run(best.values | {path: choice}) for choice in knob.choices)
                best = next((option for option in options if option.builds_like(best)), best)
    return best, needless
