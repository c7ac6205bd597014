"""Makes one model an independent clone of another."""

import copy
from collections.abc import Hashable

import torch
from torch import nn
from torch.nn.parameter import is_lazy

from checkpoint_doctor.core.errors import DoctorError
from checkpoint_doctor.core.text import list_text
from checkpoint_doctor.model.torch_side.heal import is_expanded
from checkpoint_doctor.probe.tensors import (
    all_tensors,
    dense_copy,
    has_plain_values,
    identity,
    memory_of,
    slots,
)


def copy_state(source: nn.Module, target: nn.Module) -> None:
    """Give `target` the values and dtypes of `source`'s parameters and buffers, in its own memory.

    Non-persistent buffers, extra state and packed weights are included, and `target` stays on its
    devices. If the two do not match, DoctorError names the keys and `target` is untouched.
    """
    _refuse_mismatch(source, target)
    in_source = {name: table[leaf] for name, _, table, leaf in slots(source)}
    shared = {memory_of(tensor) for tensor in in_source.values() if tensor is not None}
    objects = set(map(id, in_source.values()))
    placed = (t.device for t in all_tensors(target).values() if not t.is_meta)
    usual_device = next(placed, None)
    made: dict[Hashable, torch.Tensor] = {}
    # Noted first, since giving one tensor new memory ends its ties.
    ties = {name: identity(tensor) for name, tensor in all_tensors(target).items()}
    entries = [(name, table, leaf, table[leaf]) for name, _, table, leaf in slots(target)]
    with torch.no_grad():
        for name, table, leaf, old in entries:
            new = in_source[name]
            if new is None:
                table[leaf] = None
            elif old is not None and _can_copy_into(old, new) and memory_of(old) not in shared:
                old.copy_(new)
            else:
                device = old.device if old is not None and not old.is_meta else usual_device
                key = ties.get(name, (id(table), leaf))
                made[key] = made[key] if key in made else _independent(new, device)
                if old is not None and id(old) not in objects and has_plain_values(old):
                    old.data = made[key]
                else:
                    table[leaf] = made[key]
    _copy_other_state(source, target, set(in_source))


def _copy_other_state(source: nn.Module, target: nn.Module, copied: set[str]) -> None:
    """Extra state and packed weights can be reached only through the state dict."""
    state = source.state_dict()
    others = {name: value for name, value in state.items() if name not in copied}
    if others:
        state.update(copy.deepcopy(others))
        target.load_state_dict(state)


def _independent(value: torch.Tensor, device: torch.device | None) -> torch.Tensor:
    plain = has_plain_values(value)
    fresh = (
        dense_copy(value, device) if plain else value.detach().clone().to(device or value.device)
    )
    return nn.Parameter(fresh, value.requires_grad) if isinstance(value, nn.Parameter) else fresh


def _can_copy_into(old: torch.Tensor, new: torch.Tensor) -> bool:
    usable = has_plain_values(old) and not is_expanded(old)
    return usable and (old.shape, old.dtype) == (new.shape, new.dtype)


def _refuse_mismatch(source: nn.Module, target: nn.Module) -> None:
    names = [
        {name for name, *_ in slots(model)}.union(model.state_dict()) for model in (source, target)
    ]
    in_source, in_target = all_tensors(source), all_tensors(target)
    known = {name: t for name, t in in_source.items() if not (is_lazy(t) or t.is_meta)}
    modules = {id(module) for _, module, _, _ in slots(source)}
    first_of_tie: dict[Hashable, str] = {}
    # A buffer may be a cache that has grown; a parameter of another shape is another model.
    problems = {
        "are in only one of the two": sorted(names[0] ^ names[1]),
        "have no values in the source": [name for name in in_source if name not in known],
        "belong to a submodule that both share": [
            n for n, m, _, _ in slots(target) if id(m) in modules
        ],
        "differ in shape": [
            name
            for name, tensor in in_target.items()
            if isinstance(tensor, nn.Parameter)
            and not is_lazy(tensor)
            and name in known
            and tensor.shape != known[name].shape
        ],
        "are tied in the target but differ in the source": [
            name
            for name, tensor in in_target.items()
            if name in known
            and (first := first_of_tie.setdefault(identity(tensor), name)) != name
            and identity(known[first]) != identity(known[name])
            and not torch.equal(known[first], known[name])
        ],
    }
    found = [f"{list_text(keys, 10)} {problem}" for problem, keys in problems.items() if keys]
    if found:
        raise DoctorError(
            f"copy_state needs two instances of one model, but {'; '.join(found)}. Nothing was "
            "copied."
        )
