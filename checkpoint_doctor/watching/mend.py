"""Plans the safe repairs of a state dict in memory, for the program to load instead."""

from collections.abc import Callable
from typing import Any

from checkpoint_doctor.core.index import Checkpoint, Form, Tensor, View
from checkpoint_doctor.repair.apply import apply_steps
from checkpoint_doctor.rules.interface import Subject
from checkpoint_doctor.values.computed import operand_of
from checkpoint_doctor.values.devices import engine_for
from checkpoint_doctor.values.produce import produce
from checkpoint_doctor.watching.item import Item

# One repair can uncover another, as when a rename lets shapes be compared.
_MOST_ROUNDS = 6


def plan_mending(
    subject: Subject, repairable: Callable[[Checkpoint], tuple[Subject, list[Item]]]
) -> tuple[list[Item], dict[str, Any]]:
    """Return what gets mended, and the new state dict as the hooks take it."""
    checkpoint, mended = subject.checkpoint, dict[object, Item]()
    numbers = {
        tensor.view: tensor.handle for tensor in checkpoint.tensors if tensor.form is Form.DENSE
    }
    for _ in range(_MOST_ROUNDS):
        subject, items = repairable(checkpoint)
        items = [item for item in items if (item.rule, item.diagnosis.keys) not in mended]
        mended |= {(item.rule, item.diagnosis.keys): item for item in items}
        repairs = (item.diagnosis.repair for item in items)
        if not (steps := [step for repair in repairs if repair for step in repair.steps]):
            break
        checkpoint = apply_steps(checkpoint, steps, {})
    assert subject.fit is not None
    group = checkpoint.groups[subject.fit.weights.path]

    def source(tensor: Tensor) -> object:
        if tensor.form is not Form.DENSE:
            return tensor.handle
        return numbers[tensor.view] if tensor.view in numbers else _computed(tensor.view)

    return list(mended.values()), {
        "heal": [key for i in mended.values() if i.rule == "expanded" for key in i.diagnosis.keys],
        "group": group.path,
        "tensors": {t.name: source(t) for t in checkpoint.tensors if t.group == group.path},
        "others": dict(group.others),
        "modules": group.modules and {at: record.handle for at, record in group.modules.items()},
    }


def _computed(view: View) -> tuple[str, tuple[int, ...], bytes]:
    data = bytearray(view.size_bytes)

    def put(offset: int, part: memoryview) -> None:
        data[offset : offset + len(part)] = part

    if data:
        produce(operand_of(view), put, engine_for(jobs=1))
    return view.dtype.name, view.shape, bytes(data)
