"""Chooses the command after "Next:": the cheapest way out that keeps every trained value.

A `fix` is proposed only once it has been planned here, so that it works when it is run.
"""

import json
import os
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from itertools import count

from checkpoint_doctor.config.options import Settings
from checkpoint_doctor.core import limits
from checkpoint_doctor.core.findings import Severity
from checkpoint_doctor.core.index import Checkpoint, GroupKind
from checkpoint_doctor.core.steps import Action
from checkpoint_doctor.core.ways import Cost, Way
from checkpoint_doctor.diagnosis.examine import Examiner
from checkpoint_doctor.files.place import is_url
from checkpoint_doctor.formats.naming import format_named_by, suffix_misleads
from checkpoint_doctor.formats.registry import FORMATS
from checkpoint_doctor.rules.diagnose import as_finding
from checkpoint_doctor.rules.interface import Diagnoses, Diagnosis, Subject


@dataclass(frozen=True, slots=True)
class Adviser:
    examiner: Examiner
    subject: Subject
    diagnoses: Diagnoses
    # The flags of this command that the next one needs as well.
    repeated: Settings
    # Where the weights could be, the likeliest first, if there are several such places.
    places: tuple[str, ...]

    def next_command(self) -> tuple[str, ...] | None:
        selection, source = self.examiner.options.selection, self.subject.checkpoint
        problems = [
            diagnosis
            for rule, diagnosis in self.diagnoses
            if diagnosis.severity is not Severity.INFO
            and selection.narrow(as_finding(rule, diagnosis))
        ]
        cheapest = (min(_ways_out(d), key=lambda way: way.cost, default=None) for d in problems)
        ways = [way for way in cheapest if way is not None and way.cost < Cost.LOSS]
        if not self._wants_weights_alone(problems):
            ways = [way for way in ways if way.cost is not Cost.EXTRAS or way.path is not None]
        for way in ways:
            # These examine something else, so the findings here may no longer apply.
            if way.command != "fix" or way.path is not None or way.model_args is not None:
                return self._command(way)
        if not ways or source.piece is not None:
            return None
        if _only_lays_out(self.subject, problems):
            return self._command(Way())
        from checkpoint_doctor.diagnosis.rehearse import would_work

        for way in self._attempts(ways):
            out = _output_name(source, way)
            if would_work(self.examiner, self.subject, self.diagnoses, out, way):
                return self._command(way)
        return None

    def _wants_weights_alone(self, problems: list[Diagnosis]) -> bool:
        """Unless the user does, a library's own loader may need every entry of the file."""
        source = self.subject.checkpoint
        root = source.groups.get("")
        return (
            self.subject.fit is not None
            or self.examiner.options.key is not None
            or any(problem.severity is Severity.ERROR and problem.ways for problem in problems)
            or (root is not None and root.kind is GroupKind.MODULE)
        )

    def _attempts(self, ways: list[Way]) -> Iterator[Way]:
        """Yield the commands to try: first those that repair the most, then the shortest."""
        place = self.places[0] if self.places else None
        for cost in sorted({way.cost for way in ways}, reverse=True):
            taken = [way for way in ways if way.cost <= cost]
            tag = next((way.map_location for way in taken if way.map_location), None)
            joined = Way(cost=cost, map_location=tag)
            # With a model, any repair needs to know the place; without one, only an extraction.
            if not any(way.extract for way in taken):
                drop = tuple(key for way in taken for key in way.drop)
                yield replace(joined, drop=drop, key=place if self.subject.fit else None)
            yield replace(joined, extract=True, key=place)

    def _command(self, way: Way) -> tuple[str, ...]:
        source = self.subject.checkpoint
        path = way.path or source.path
        path = os.path.join(os.curdir, path) if path.startswith("-") else path
        where = (
            ["--in", path, "--out", _output_name(source, way)] if way.command == "fix" else [path]
        )
        return ("ckpt-doctor", way.command, *where, *_as_flags({**self.repeated, **way.keywords}))


def _as_flags(keywords: Settings) -> Iterator[str]:
    for name, given in keywords.items():
        flag = f"--{name.replace('_', '-')}"
        for value in given if isinstance(given, tuple) else (given,):
            yield from (flag,) if value is True else (flag, _as_text(value))


def _as_text(value: object) -> str:
    if isinstance(value, Mapping):
        return json.dumps(dict(value), default=repr)
    if isinstance(value, frozenset):
        return ",".join(sorted(value))
    # An empty `--key` is the top of the file.
    return f"{value:g}" if isinstance(value, float) else str(value) or "/"


def _ways_out(diagnosis: Diagnosis) -> Iterator[Way]:
    yield from diagnosis.ways
    if diagnosis.repair is not None:
        yield Way(cost=diagnosis.repair.cost)


def _only_lays_out(subject: Subject, problems: list[Diagnosis]) -> bool:
    """Tell whether only strides need repair. That cannot fail, so it need not be rehearsed."""
    source = subject.checkpoint
    steps = [step for d in problems for step in (d.repair.steps if d.repair else ()) or [None]]
    size_bytes = sum(tensor.view.size_bytes for tensor in source.tensors)
    return (
        all(step is not None and step.action is Action.LAY_OUT for step in steps)
        and not (subject.fit or source.defects or source.folder)
        and len(subject.tensors) == len(source.tensors)
        and FORMATS[source.format].write is not None
        and size_bytes + source.size_bytes <= limits.output_bytes(source.size_bytes)
    )


def _output_name(source: Checkpoint, way: Way) -> str:
    """Return a name that is free, and whose suffix suits what will be written."""
    stem, suffix = "fixed", "" if source.folder else _suffix_for(source, way.extract)
    if source.folder and not is_url(source.path):
        folder = source.path if os.path.isdir(source.path) else os.path.dirname(source.path)
        inside = os.path.join(os.path.realpath(folder), "")
        if os.path.join(os.path.realpath(os.curdir), "").startswith(inside):
            # A folder cannot be written into itself.
            stem = os.path.relpath(os.path.join(inside, os.pardir, stem))
    names = (f"{stem}-{number}{suffix}" if number > 1 else stem + suffix for number in count(1))
    return next(name for name in names if not os.path.lexists(name))


def _suffix_for(source: Checkpoint, extracts: bool) -> str:
    written, kept = FORMATS[source.format], os.path.splitext(source.path)[1].lower()
    if written.write is None or (extracts and not written.holds_state_dict):
        return ".pt"
    if kept in written.suffixes + written.other_suffixes or (
        format_named_by(kept) and not suffix_misleads(kept, written.name)
    ):
        return kept
    return next(iter(written.suffixes), ".pt" if written.keeps_objects else ".dat")
