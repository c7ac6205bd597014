"""What a rule is given, and what it gives back."""

from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import dataclass, field
from functools import cached_property
from typing import TYPE_CHECKING, NamedTuple

from checkpoint_doctor.core.defects import Defect, Fault, Remedy
from checkpoint_doctor.core.dtypes import UINT8
from checkpoint_doctor.core.facts import Facts, Reader, Words
from checkpoint_doctor.core.findings import Caveat, Location, Severity, Side
from checkpoint_doctor.core.index import Checkpoint, Form, Tensor
from checkpoint_doctor.core.layout import Dims
from checkpoint_doctor.core.model import ModelIndex
from checkpoint_doctor.core.policy import Policy
from checkpoint_doctor.core.restoring import Restoring
from checkpoint_doctor.core.running import Forward, Parting
from checkpoint_doctor.core.series import Series
from checkpoint_doctor.core.steps import REWRITE, Repair, safe
from checkpoint_doctor.core.text import list_text
from checkpoint_doctor.core.values import Summary, Values
from checkpoint_doctor.core.ways import Way
from checkpoint_doctor.matching.fit import Fit
from checkpoint_doctor.matching.optimizers import parameter_strides

if TYPE_CHECKING:
    from checkpoint_doctor.formats.interface import Format

_PACKED = ".quant_state.bitsandbytes__"


@dataclass(kw_only=True)
class Subject:
    checkpoint: Checkpoint
    # The tensors to look at: all, unless `--only` narrows them.
    tensors: list[Tensor]
    format: "Format"
    # The files whose suffix misleads, each with the format that it promises.
    misnamed: dict[str, "Format"] = field(default_factory=dict)
    # None under `--fast`.
    values: Values | None = None
    fit: Fit | None = None
    # The model, where the checkpoint is an adapter for it rather than its weights.
    base: ModelIndex | None = None
    policy: Policy = field(default_factory=Policy)
    # Whether training is meant to go on from it.
    resume: bool = False
    # With `resume`, for a model that the Trainer saved.
    restoring: Restoring | None = None
    # What went wrong when the model ran on `--input`.
    forward: Forward = ()
    # Why a port of it failed.
    parting: Parting | None = None

    @cached_property
    def dense(self) -> list[Tensor]:
        """The dense tensors whose bytes are all there."""
        dense = Form.DENSE
        tensors = [t for t in self.tensors if t.form is dense and t.view.storage is not None]
        # Readers report every missing byte as a defect.
        return [t for t in tensors if t.view.readable] if self.checkpoint.defects else tensors

    @cached_property
    def summaries(self) -> dict[Tensor, Summary]:
        """Summaries of the tensors whose bytes are not known to be damaged."""
        if self.values is None:
            return {}
        damaged = self.values.scan.damaged()
        # bitsandbytes may store packed 4-bit codes under a float dtype. They are not numbers.
        packed = {t.key.partition(_PACKED)[0] for t in self.checkpoint.tensors if _PACKED in t.key}
        found = (
            (t, self.values.summary(t))
            for t in self.tensors
            if damaged.isdisjoint(t.storages()) and (t.key not in packed or t.view.dtype is UINT8)
        )
        return {tensor: summary for tensor, summary in found if summary is not None}

    @cached_property
    def parameter_strides(self) -> dict[Tensor, Dims]:
        return parameter_strides(self.checkpoint, self.fit.model) if self.fit else {}


class Diagnosis(NamedTuple):
    severity: Severity
    side: Side
    keys: tuple[str, ...]
    facts: Facts
    repair: Repair | None = None
    # For damage: what it takes before anything may be written.
    remedy: Remedy | None = None
    # The commands that help, besides the plain `fix` that `repair` implies.
    ways: tuple[Way, ...] = ()
    locations: tuple[Location, ...] = ()
    # The shard or side file that it was found in.
    part: str = ""
    caveat: Caveat | None = None


# Each with the name of its rule.
Diagnoses = list[tuple[str, Diagnosis]]
Check = Callable[[Subject], Iterable[Diagnosis]]
# Each diagnosis comes with the position of the checkpoint at which it shows.
SeriesCheck = Callable[[Series], Iterable[tuple[int, Diagnosis]]]


class Rule(NamedTuple):
    """Its page is the Markdown file beside its own; see `pages.py`."""

    name: str
    check: Check
    summary: str
    # Pieces of the errors that people see, in lower case.
    symptoms: tuple[str, ...] = ()
    needs_model: bool = False
    # The kinds of folder that it is about, if it is not about every checkpoint.
    bundles: tuple[str, ...] = ()
    # For a rule about a training run.
    series: SeriesCheck | None = None
    # The command that looks for it, where `inspect` and `timeline` do not.
    command: str = ""


def checked_elsewhere(_: Subject) -> Iterable[Diagnosis]:
    """The check of a rule that is reported by a series, a program or a repair, not by a file."""
    return ()


def keys_of(tensors: Iterable[Tensor]) -> tuple[str, ...]:
    return tuple(tensor.key for tensor in tensors)


class ReaderDefect(Facts):
    """A reader found the container faulty. `measured` has the numbers and names in `detail`."""

    rules = tuple(fault.value for fault in Fault)
    told_apart_by = ("advice",)
    fault: Fault
    measured: Mapping[str, object]
    detail: str
    advice: str
    # In a checkpoint of several files: those that have such a fault. `detail` is the first one's.
    files: tuple[str, ...]

    def words(self, reader: Reader) -> Words:
        others = f" There is such a fault in {list_text(self.files[1:])} too."
        return Words(self.detail + others if self.files[1:] else self.detail, self.advice)


def _alike_across_shards(checkpoint: Checkpoint, fault: Fault) -> Iterable[list[Defect]]:
    """Group the defects that have one remedy. A group has at most one defect of each shard."""
    shards = checkpoint.folder.shards if checkpoint.folder else {}
    groups: dict[object, list[Defect]] = {}
    seen: Counter[object] = Counter()
    for number, defect in enumerate(d for d in checkpoint.defects if d.fault is fault):
        kind = defect.hint, defect.remedy, defect.severity, defect.ways, defect.action
        seen[kind, defect.part] += 1
        key = (kind, seen[kind, defect.part]) if defect.part in shards else number
        groups.setdefault(key, []).append(defect)
    return groups.values()


def defects_of(fault: Fault) -> Check:
    """Return a check that reports what the readers found."""

    def check(subject: Subject) -> Iterator[Diagnosis]:
        for group in _alike_across_shards(subject.checkpoint, fault):
            first, files = group[0], tuple(defect.part for defect in group if defect.part)
            facts = ReaderDefect(
                fault=fault,
                measured=first.measured,
                detail=first.message,
                advice=first.hint,
                files=files,
            )
            yield Diagnosis(
                first.severity,
                Side.FILE,
                tuple(key for defect in group for key in defect.keys),
                facts,
                repair=safe(first.action, [REWRITE]) if first.remedy is Remedy.REWRITE else None,
                remedy=first.remedy,
                ways=first.ways,
                part=first.part,
            )

    return check
