"""Holds an optimizer's state against the weights that were saved with it.

A trainer groups and freezes parameters as it likes, so order tells nothing here. But every state
needs a parameter of its shape, and no parameter has two.
"""

from collections import Counter
from collections.abc import Iterator
from math import prod

from checkpoint_doctor.core.bundle import Role
from checkpoint_doctor.core.dtypes import Kind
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
        label = f"The optimizer in {name}" if name else "The optimizer"
        label += f" under {optimizer.path}" * bool(optimizer.path)
        shapes, count = _shapes(holder, optimizer), sum(map(len, optimizer.groups))
        if any(tensor.subclass for tensor in holder.tensors) or _is_flattened(holder):
            continue
        if foreign := _without_weights(shapes, weights, subject):
            message = (
                f"{label} is another model's: of its {count_text(count, 'parameter')}, "
                f"{foreign.total():,} {'has' if foreign.total() == 1 else 'have'} no counterpart "
                f"among the weights (shaped {list_text(map(dims_text, foreign))}). Resuming fails "
                "on loading the state or at the first step, where a fused optimizer may crash."
            )
            severity = Severity.ERROR if subject.resume else Severity.WARNING
            yield Diagnosis(severity, Side.FILE, (), message, _HINT)
        elif name and len(found) == 1:
            yield from _against_the_count(label, count, weights, subject)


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
    label: str, count: int, weights: list[Tensor], subject: Subject
) -> Iterator[Diagnosis]:
    """Every state has a place, but the optimizer may still be that of a smaller model."""
    fit, has = subject.fit, f"{label} has {count_text(count, 'parameter')}"
    if fit is not None and len(fit.pairs) == len(weights):
        parameters = parameters_of(fit.model)
        trainable = sum(parameter.trainable for parameter in parameters)
        if count not in (trainable, len(parameters)):
            is_sure = count > len(parameters)
            message = (
                f"{has}, and the model trains {trainable:,}. An optimizer over those refuses the "
                "state: it is another model's" + ("." if is_sure else ", or the rest was frozen.")
            )
            severity = Severity.WARNING if is_sure or subject.resume else Severity.INFO
            yield Diagnosis(severity, Side.PAIR, (), message, f"Freeze what was frozen. {_HINT}")
    elif subject.resume:
        learnt = {
            t.view for t in weights if t.view.dtype.kind is Kind.FLOAT and t.leaf in _PARAMETERS
        }
        if count < len(learnt) and not any("experts" in tensor.name for tensor in weights):
            message = (
                f"{has}, and there are {len(learnt):,} weights. The rest was frozen, or it is the "
                "optimizer of a smaller model; the files cannot show which."
            )
            yield Diagnosis(Severity.INFO, Side.FILE, (), message, "--model can tell.")
