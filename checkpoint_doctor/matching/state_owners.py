"""Names the layer that an optimizer's state belongs to, from the file alone."""

from collections.abc import Iterable, Mapping

from checkpoint_doctor.core.index import Checkpoint, Tensor
from checkpoint_doctor.core.keys import outline
from checkpoint_doctor.core.layout import Dims
from checkpoint_doctor.core.text import list_text, natural_order
from checkpoint_doctor.matching.optimizers import StateEntry, optimizer_state

# Adam and its kin, RMSprop and Adadelta, Adamax, and Adagrad divide their updates by these.
SECOND_MOMENTS = ("exp_avg_sq", "max_exp_avg_sq", "square_avg", "exp_inf", "sum")


def state_owners(
    holder: Checkpoint, weights: Mapping[str, Tensor], *, in_model_order: bool
) -> dict[str, tuple[str, ...]]:
    """Return, for each key of the state, the names of all weights that it may belong to."""
    state, by_shape = optimizer_state(holder), dict[Dims, list[str]]()
    firsts = {tensor.view: name for name, tensor in reversed(list(weights.items()))}
    for name, tensor in weights.items():
        if firsts[tensor.view] == name and not tensor.leaf.startswith("running_"):
            by_shape.setdefault(tensor.view.shape, []).append(name)
    shapes: dict[StateEntry, Dims] = {}
    for tensor, entry in state.items():
        shapes[entry] = max(shapes.get(entry, ()), tensor.view.shape, key=len)
    owners = {entry: tuple(by_shape.get(shape, ())) for entry, shape in shapes.items()}
    for optimizer in holder.optimizers:
        for group in optimizer.groups:
            alike: dict[Dims, list[StateEntry]] = {}
            for entry in (StateEntry(optimizer.path, number) for number in group):
                if entry in shapes:
                    alike.setdefault(shapes[entry], []).append(entry)
            for shape, entries in alike.items():
                names = by_shape.get(shape, [])
                # Sorted keys keep the model's order only among layers of one kind.
                is_ordered = in_model_order or len(set(map(outline, names))) == 1
                if len(names) == len(entries) and is_ordered:
                    names = names if in_model_order else sorted(names, key=natural_order)
                    owners |= {entry: (name,) for entry, name in zip(entries, names, strict=True)}
        owners |= {StateEntry(optimizer.path, i): (n,) for i, n in optimizer.names.items() if n}
    return {tensor.key: owners[entry] for tensor, entry in state.items()}


def owners_text(owners: Iterable[tuple[str, ...]]) -> str:
    """Return a sentence, after a space, that names the layers which a state belongs to."""
    texts = [
        names[0] if len(names) == 1 else f"one of {list_text(names)}"
        for names in dict.fromkeys(owners)
        if names
    ]
    return f" That state belongs to {list_text(texts)}." if texts else ""
