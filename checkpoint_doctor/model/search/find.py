"""One search, from the model's signature to the arguments that fit."""

import re
from contextlib import suppress
from dataclasses import dataclass, replace
from typing import Any

from checkpoint_doctor.core.model import ArgumentChange
from checkpoint_doctor.core.progress import Progress
from checkpoint_doctor.model.search.bench import (
    SECONDS,
    Ask,
    BudgetSpentError,
    Build,
    Builds,
    Held,
)
from checkpoint_doctor.model.search.descent import Descent
from checkpoint_doctor.model.search.doubts import doubts_about
from checkpoint_doctor.model.search.first_build import FirstBuild, add_optional_fields
from checkpoint_doctor.model.search.knobs import Values, arguments_for, knobs_from
from checkpoint_doctor.model.spec import ModelSpec, SpecKind
from checkpoint_doctor.model.stored import StoredArguments

_TIDYING_SECONDS = 1.5
_MOST_CHOICES = 24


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


@dataclass(frozen=True, slots=True)
class Unbuilt:
    """The model built with none of the arguments that were tried."""

    builds: int
    arguments: dict[str, Any]
    error: str
    # Set where the cause is a package that is not installed.
    needs_package: str | None


def find_arguments(
    ask: Ask,
    spec: ModelSpec,
    held: Held,
    stored: StoredArguments,
    progress: Progress,
    *,
    builds_as_given: bool,
    as_saved: bool = False,
    seconds: float = SECONDS,
) -> Found | Unbuilt:
    """The user's own arguments are varied only where the model builds with them."""
    signature = ask("signature", spec=spec.as_request())
    knobs = knobs_from(signature["rows"], spec.arguments)
    with progress("searching for arguments", round(1000 * (seconds + _TIDYING_SECONDS))) as advance:
        bench = Builds(ask, spec, knobs, held, advance, as_saved, seconds)
        first, descent = (
            FirstBuild(bench, stored, signature),
            Descent(bench, with_given=builds_as_given),
        )
        with suppress(BudgetSpentError):
            if (start := first.find()) is not None:
                if spec.kind is not SpecKind.PRETRAINED:
                    _learn_choices(bench, start)
                start = _with_stored(bench, start, stored)
                bench.best = min(descent.run(start), bench.best or start, key=lambda a: a.cost)
        if bench.best is None:
            values = first.nearest.values if first.nearest else {}
            reply = first.nearest.reply if first.nearest else {}
            arguments = arguments_for(spec.arguments, values)
            return Unbuilt(
                bench.builds, arguments, reply.get("error", ""), reply.get("needs_package")
            )
        bench.allow(_TIDYING_SECONDS)
        best, needless = _tidied(bench, bench.best, stored)
        known = {p for p in knobs if bench.value(best.values, p) in stored.values_for(p)}
        best, doubts = doubts_about(descent, best, known)
    changes = tuple(
        ArgumentChange(knobs[path].name, knobs[path].default, value)
        for path, value in best.values.items()
        if not knobs[path].required and path not in needless
    )
    return Found(
        arguments_for(spec.arguments, best.values),
        changes,
        doubts,
        best.cost,
        not descent.tried_each,
    )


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
