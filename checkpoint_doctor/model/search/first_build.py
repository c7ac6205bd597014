"""Finds any values at all with which a constructor that needs arguments builds."""

import re
from collections.abc import Iterator
from dataclasses import replace
from typing import Any

from checkpoint_doctor.model.search.builds import Build, Builds
from checkpoint_doctor.model.search.knobs import (
    ArgumentKnob,
    Path,
    Values,
    fetches_weights,
    kind_of,
)
from checkpoint_doctor.model.stored import StoredArguments

# Only a place to start from: the search moves whatever changes a key or a shape.
_FIRST_GUESSES: tuple[tuple[str, Any], ...] = (
    (r"device", "cpu"),
    (r"pretrained|download|verbose|trust_remote", False),
    (r"^(use|is|has|with|add)_|bias$|bidirectional", True),
    (r"drop|^p$|(^|_)(rate|lr|eps|epsilon|decay|momentum|prob|slope)$", 0.1),
    (r"heads?$|groups?$|stride|dilation|seed|padding", 1),
    (r"kernel", 3),
    (r"(^|_)(layers|depth|blocks|nlayers?)$", 2),
    (r"(im|img|image|input)_?(size|height|width)|resolution", 32),
)
_SIZE = 8
_BY_KIND: dict[str, Any] = {"bool": False, "float": 0.1, "text": "", "list": [_SIZE] * 2}
_OTHER_SIZES = (1, 2, 64, 3, 224, 0.5, None, False)
_MOST_WORDS = 12
# How Python, and the usual attribute dicts, name the field or argument that they lack.
_MISSING_NAME = re.compile(
    r"""(?:no attribute|no field|Missing attribute|Missing key|KeyError[^']*:"""
    r"""|required [\w-]+ arguments?:) ['"]?(\w+)"""
)


class FirstBuild:
    """Adds a knob for each field that the constructor turns out to read."""

    def __init__(self, builds: Builds, stored: StoredArguments, signature: dict[str, Any]) -> None:
        self._builds, self._stored, self._signature = builds, stored, signature
        self._values: Values = {}
        # The last build that failed.
        self.nearest: Build | None = None

    def find(self) -> Build | None:
        for knob in list(self._builds.knobs.values()):
            if knob.required:
                self._require(knob)
        while True:
            attempt = self._run(self._values)
            if attempt.gap is not None:
                return self._without_tracing(attempt)
            self.nearest = attempt
            if attempt.reply["needs_package"]:
                return None
            if not self._follow_error(attempt) and not self._vary(attempt):
                return None

    def _run(self, values: Values) -> Build:
        knobs = self._builds.knobs
        traced = [path for path in values if knobs[path].kind in ("unknown", "text")]
        return self._builds.run(values, traced)

    def _require(self, knob: ArgumentKnob) -> None:
        value: Any
        known = [] if knob.kind in ("record", "mapping") else self._stored.values_for(knob.path)
        if knob.kind in ("record", "mapping"):
            knob, value = replace(knob, kind="record"), {}
        elif known:
            value = known[0]
            knob = replace(knob, kind=kind_of(value)) if knob.kind == "unknown" else knob
        else:
            value = _first_guess(knob)
        self._builds.knobs[knob.path] = replace(knob, required=True)
        self._values[knob.path] = value

    def _follow_error(self, attempt: Build) -> bool:
        """Give the constructor what its error shows that it expects."""
        knobs, error = self._builds.knobs, attempt.reply["error"]
        for path, kind in attempt.reply["taken_for"].items():
            if f"`{path[-1]}` must be" in error and kind != "function":
                self._require(replace(knobs[path], kind=kind))
                return True
        for path, choices in attempt.reply["choices"].items():
            if (texts := [c for c in choices if isinstance(c, str)]) and not knobs[path].choices:
                self._require(replace(knobs[path], kind="text", choices=tuple(texts)))
                return True
        if "NoneType" in error or "not None" in error:
            return self._require_a_default_of_none(attempt)
        if (lacked := _MISSING_NAME.search(error)) is None:
            return False
        asked = [path for path in attempt.reply["absent"] if path[-1] == lacked[1]]
        holders = [path for path, knob in knobs.items() if knob.kind == "record"]
        if self._signature.get("takes_any"):
            holders.insert(0, ())
        if not asked and not holders:
            return False
        path = asked[-1] if asked else (*holders[-1], lacked[1])
        if path in knobs or not all(isinstance(part, str) for part in path):
            return False
        self._require(ArgumentKnob(path, "unknown"))
        return True

    def _require_a_default_of_none(self, attempt: Build) -> bool:
        for knob in self._builds.knobs.values():
            if knob.default is None and knob.path not in self._values and not knob.given:
                self._require(knob)
                if self._run(self._values).reply.get("error") != attempt.reply["error"]:
                    return True
                self._builds.knobs[knob.path] = knob
                del self._values[knob.path]
        return False

    def _vary(self, attempt: Build) -> bool:
        """Keep the first change with which the constructor gets further."""
        best, nearest = attempt, None
        for values in self._changes():
            other = self._run(values)
            if other.gap is not None or _progress(other)[:2] > _progress(attempt)[:2]:
                self._values = values
                return True
            # Checks of the arguments come before any layer is made.
            if _progress(other) > _progress(best):
                best, nearest = other, values
        self._values = nearest or self._values
        return nearest is not None

    def _changes(self) -> Iterator[Values]:
        knobs, values = self._builds.knobs, self._values
        for path, knob in knobs.items():
            if "device" in path[-1] and str(knob.default).startswith("cuda") and not knob.given:
                yield values | {path: "cpu"}
            if fetches_weights(path[-1], knob.default) and not knob.given:
                yield values | {path: False}
        sizes = [path for path, value in values.items() if type(value) is int]
        lists = [path for path, value in values.items() if type(value) is list and value]
        for length in (3, 4, 5, 1, 6):
            for chosen in (lists, *([path] for path in lists)):
                yield values | {path: values[path][:1] * length for path in chosen}
        for path in values:
            if knobs[path].kind in ("text", "unknown", "bool"):
                words = knobs[path].choices or self._signature.get("words", ())[:_MOST_WORDS]
                words = (*words, "relu", "tanh") if "act" in path[-1] else words
                options = (True, False) if knobs[path].kind == "bool" else words
                yield from (values | {path: option} for option in options)
        for size in _OTHER_SIZES:
            yield from (values | {path: size} for path in sizes)
            if type(size) is int:
                yield values | dict.fromkeys(sizes, size)
                yield from (values | {path: [size] * len(values[path])} for path in lists)

    def _without_tracing(self, attempt: Build) -> Build | None:
        knobs = self._builds.knobs
        for path, choices in attempt.reply["choices"].items():
            known = tuple(dict.fromkeys([*knobs[path].choices, *choices]))
            knobs[path] = replace(knobs[path], choices=known)
        for path, value in self._values.items():
            if isinstance(value, str) and value in self._signature.get("words", ()):
                words = tuple(self._signature["words"][:_MOST_WORDS])
                knobs[path] = replace(knobs[path], choices=knobs[path].choices or words)
        plain = self._builds.run(self._values)
        return plain if plain.gap is not None else None


def add_optional_fields(builds: Builds, attempt: Build) -> None:
    """Add the fields that the constructor looked for and did without, as in `config.get(...)`."""
    for path, default in attempt.reply["absent"].items():
        if all(isinstance(part, str) for part in path):
            known: Path = path
            builds.knobs.setdefault(known, ArgumentKnob(known, kind_of(default), default=default))


def _first_guess(knob: ArgumentKnob) -> Any:
    if knob.choices:
        return knob.choices[0]
    name = knob.path[-1].lower()
    for pattern, guess in _FIRST_GUESSES:
        if re.search(pattern, name) and knob.kind in ("unknown", kind_of(guess)):
            return guess
    return _BY_KIND.get(knob.kind, _SIZE)


def _progress(attempt: Build) -> tuple[int, int, int]:
    """Tell how far a failed build got: in parameters, in fields asked for, and in lines."""
    reply = attempt.reply
    if reply["error"].startswith("Overrun"):
        return -1, 0, 0
    return reply["parameters_made"], len(reply["absent"]), reply["line"]
