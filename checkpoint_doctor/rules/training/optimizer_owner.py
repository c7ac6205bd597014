"""Holds an optimizer's state against the weights that were saved with it.

A trainer groups and freezes parameters as it likes, so order tells nothing here. But every state
needs a parameter of its shape, and no parameter has two.
"""

from collections import Counter
from collections.abc import Iterator
from math import prod

from checkpoint_doctor.core.bundle import Role
from checkpoint_doctor.core.dtypes import Kind
from checkpoint_doctor.core.facts import Facts, Reader, Words
from checkpoint_doctor.core.findings import Severity, Side
from checkpoint_doctor.core.index import Checkpoint, Optimizer, Tensor
from checkpoint_doctor.core.layout import Dims
from checkpoint_doctor.core.text import count_text, dims_text, list_text
from checkpoint_doctor.matching.optimizers import optimizer_state, parameters_of
from checkpoint_doctor.rules.interface import Diagnosis, Subject
from checkpoint_doctor.rules.training.saved_state import intact, parts_of

# The states that are known to have their parameter's shape.
_LIKE_THE_PARAMETER = frozenset(
    {"exp_avg", "exp_avg_sq", "momentum_buffer", "square_avg", "sum", "ax", "prev", "state1"}
)
_PARAMETERS = ("weight", "bias")
_HINT = "Restore this checkpoint's own optimizer state, or resume with a fresh optimizer."


class StateWithoutWeights(Facts):
    """`foreign` of an optimizer's `count` states have `shapes` that no weight is left for."""

    rules = ("optimizer-mismatch",)
    file: str
    place: str
    count: int
    foreign: int
    shapes: tuple[Dims, ...]

    def words(self, reader: Reader) -> Words:
        return Words(
            f"{_label(self.file, self.place)} has {count_text(self.count, 'parameter')}, and the "
            f"weights have no counterpart for {self.foreign:,} (shaped "
            f"{list_text(map(dims_text, self.shapes))}). Resuming fails on loading the state or at "
            "the first step.",
            _HINT,
        )


class ParameterCount(Facts):
    """An optimizer has `count` parameters; the model, or else the file, has `expected` to train."""

    rules = ("optimizer-mismatch",)
    file: str
    place: str
    count: int
    expected: int
    has_model: bool

    def words(self, reader: Reader) -> Words:
        has = f"{_label(self.file, self.place)} has {count_text(self.count, 'parameter')}"
        if not self.has_model:
            return Words(
                f"{has}, and there are {self.expected:,} weights. The files cannot show whether "
                "the rest was frozen.",
                "--model can tell." if reader is Reader.FILE else "",
            )
        return Words(
            f"{has}, and the model trains {self.expected:,}. An optimizer over those refuses the "
            "state.",
            f"Freeze what was frozen in training, if anything was. {_HINT}",
        )


def _label(file: str, place: str) -> str:
    return "The optimizer" + (f" in {file}" if file else "") + (f" under {place}" if place else "")


def foreign_optimizers(subject: Subject) -> Iterator[Diagnosis]:
    checkpoint = subject.checkpoint
    if checkpoint.piece is not None or any(defect.remedy for defect in checkpoint.defects):
        return
    holders = list(intact(checkpoint, Role.OPTIMIZER))
    if subject.resume and subject.fit is None:
        holders.append(("", checkpoint))
    found = [(name, own, optimizer) for name, own in holders for optimizer in own.optimizers]
    weights = _weights(checkpoint) if found else []
    for name, holder, optimizer in found if weights else ():
        shapes, count = _shapes(holder, optimizer), sum(map(len, optimizer.groups))
        if any(tensor.subclass for tensor in holder.tensors) or _is_flattened(holder):
            continue
        if foreign := _without_weights(shapes, weights, subject):
            facts = StateWithoutWeights(
                file=name,
                place=optimizer.path,
                count=count,
                foreign=foreign.total(),
                shapes=tuple(foreign),
            )
            severity = Severity.ERROR if subject.resume else Severity.WARNING
            yield Diagnosis(severity, Side.FILE, (), facts=facts)
        elif name and len(found) == 1:
            yield from _against_the_count(name, optimizer.path, count, weights, subject)


def _weights(checkpoint: Checkpoint) -> list[Tensor]:
    parts = parts_of(checkpoint, Role.FURTHER_MODEL) + parts_of(checkpoint, Role.OTHER_WEIGHTS)
    further = (part.checkpoint() for part in parts)
    state = optimizer_state(checkpoint)
    return [t for own in (checkpoint, *further) for t in own.tensors if t not in state]


def _is_flattened(holder: Checkpoint) -> bool:
    """DeepSpeed gives its optimizer one stretch of all parameters."""
    return any(
        optimizer.path.startswith("optimizer_state_dict/") for optimizer in holder.optimizers
    )


def _shapes(holder: Checkpoint, optimizer: Optimizer) -> Counter[Dims]:
    by_id: dict[str, dict[str, Dims]] = {}
    for tensor, entry in optimizer_state(holder).items():
        if entry.optimizer == optimizer.path:
            by_id.setdefault(entry.parameter_id, {})[tensor.name] = tensor.view.shape
    shapes: Counter[Dims] = Counter()
    for state in by_id.values():
        if own := _LIKE_THE_PARAMETER.intersection(state):
            shapes[state[min(own)]] += 1
        elif {"exp_avg_sq_row", "exp_avg_sq_col"} <= state.keys():
            shapes[state["exp_avg_sq_row"] + state["exp_avg_sq_col"][-1:]] += 1
    return shapes


def _without_weights(
    shapes: Counter[Dims], weights: list[Tensor], subject: Subject
) -> Counter[Dims]:
    held = Counter(tensor.view.shape for tensor in weights)
    if subject.fit is not None:
        held |= Counter(p.shape or () for p in parameters_of(subject.fit.model))
    foreign, spare = shapes - held, held - shapes
    # transformers trains experts as one stack, and saves each by itself.
    if any("experts" in tensor.name for tensor in weights):
        foreign = Counter({shape: n for shape, n in foreign.items() if len(shape) != 3})
    # It also fuses, splits or transposes some weights on saving, which keeps their elements.
    return Counter() if _elements(foreign) == _elements(spare) else foreign


def _elements(shapes: Counter[Dims]) -> int:
    return sum(prod(shape) * count for shape, count in shapes.items())


def _against_the_count(
    file: str, place: str, count: int, weights: list[Tensor], subject: Subject
) -> Iterator[Diagnosis]:
    """Every state has a place, but the optimizer may still be that of a smaller model."""
    fit = subject.fit
    if fit is not None and len(fit.pairs) == len(weights):
        parameters = parameters_of(fit.model)
        trainable = sum(parameter.trainable for parameter in parameters)
        if count not in (trainable, len(parameters)):
            is_sure = count > len(parameters)
            facts = ParameterCount(
                file=file, place=place, count=count, expected=trainable, has_model=True
            )
            severity = Severity.WARNING if is_sure or subject.resume else Severity.INFO
            yield Diagnosis(severity, Side.PAIR, (), facts=facts)
    elif subject.resume:
        learnt = {
            t.view for t in weights if t.view.dtype.kind is Kind.FLOAT and t.leaf in _PARAMETERS
        }
        if count < len(learnt) and not any("experts" in tensor.name for tensor in weights):
            facts = ParameterCount(
                file=file, place=place, count=count, expected=len(learnt), has_model=False
            )
            yield Diagnosis(Severity.INFO, Side.FILE, (), facts=facts)
