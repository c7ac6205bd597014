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
    theirs = {name: table[leaf] for name, _, table, leaf in slots(source)}
    shared = {memory_of(tensor) for tensor in theirs.values() if tensor is not None}
    objects = set(map(id, theirs.values()))
    placed = (t.device for t in all_tensors(target).values() if not t.is_meta)
    home = next(placed, None)
    made: dict[Hashable, torch.Tensor] = {}
    entries = [(theirs[name], table, leaf, table[leaf]) for name, _, table, leaf in slots(target)]
    ties = [None if own is None else identity(own) for _, _, _, own in entries]
    with torch.no_grad():
        for (value, table, leaf, own), tie in zip(entries, ties, strict=True):
            if value is None:
                table[leaf] = None
            elif own is not None and _can_copy_into(own, value) and memory_of(own) not in shared:
                own.copy_(value)
            else:
                device = own.device if own is not None and not own.is_meta else home
                key = tie or (id(table), leaf)
                made[key] = made[key] if key in made else _independent(value, device)
                if own is not None and id(own) not in objects and has_plain_values(own):
                    own.data = made[key]
                else:
                    table[leaf] = made[key]
    _copy_other_state(source, target, set(theirs))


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


def _can_copy_into(own: torch.Tensor, value: torch.Tensor) -> bool:
    usable = has_plain_values(own) and not is_expanded(own)
    return usable and (own.shape, own.dtype) == (value.shape, value.dtype)


def _refuse_mismatch(source: nn.Module, target: nn.Module) -> None:
    names = [
        {name for name, *_ in slots(model)}.union(model.state_dict()) for model in (source, target)
    ]
    theirs, ours = all_tensors(source), all_tensors(target)
    known = {name: t for name, t in theirs.items() if not (is_lazy(t) or t.is_meta)}
    modules = {id(module) for _, module, _, _ in slots(source)}
    first_of_tie: dict[Hashable, str] = {}
    # A buffer may be a cache that has grown; a parameter of another shape is another model.
    problems = {
        "are in only one of the two": sorted(names[0] ^ names[1]),
        "have no values in the source": [name for name in theirs if name not in known],
        "belong to a submodule that both share": [
            n for n, m, _, _ in slots(target) if id(m) in modules
        ],
        "differ in shape": [
            name
            for name, own in ours.items()
            if isinstance(own, nn.Parameter)
            and not is_lazy(own)
            and name in known
            and own.shape != known[name].shape
        ],
        "are tied in the target but differ in the source": [
            name
            for name, own in ours.items()
            if name in known
            and (first := first_of_tie.setdefault(identity(own), name)) != name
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
