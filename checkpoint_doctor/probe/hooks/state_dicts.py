"""Watches `load_state_dict`. The doctor is asked only if the load shows a sign of trouble."""

from __future__ import annotations

import re
from collections import Counter, OrderedDict
from collections.abc import Iterator, Mapping
from dataclasses import replace
from typing import Any

import torch
from torch import nn

from ..failures import brief
from ..tensors import all_tensors, dense_copy, dtype_name, identity, memory_of, raw_bytes
from . import contents, lines, views
from .error_evidence import attach
from .events import Mended, Objections, StateDictLoad, Tally, WatchedCall
from .first_calls import note_load
from .handlers import would_be_caught
from .ledger import Ledger, is_given, note_slots
from .live_model import described, layer_lines
from .outline import Outline, form_of
from .sources import Sources
from .watch import Watch
from .witnesses import modes
from .wrapping import Call, wrap

_MISMATCH = re.compile(r"size mismatch for (.*?): copying a param", re.S)
_EXPLAINED = ("size mismatch for", "Missing key(s)", "Unexpected key(s)", views.OVERLAPPING)
_MOST_ALIKE = 3


class _Seen(Counter[object]):
    """How often a line has had a certain outcome."""


def into_torch(watch: Watch, _: object) -> None:
    wrap(watch, nn.Module, "load_state_dict", _load)


def into_safetensors(watch: Watch, module: Any) -> None:
    wrap(watch, module, "load_model", _load_model)


def _load_model(watch: Watch, call: Call) -> Iterator[None]:
    """It loads with strict=False, and raises the error itself."""
    watch.thread.enforced, watch.thread.token = bool(call.argument(2, "strict", True)), None
    yield
    watch.thread.enforced = False
    if call.error is not None and watch.thread.token:
        attach(call.error, token=watch.thread.token)


def _load(watch: Watch, call: Call) -> Iterator[None]:
    call.as_a_whole = True
    # It is one step of an adapter's load, which is judged as a whole.
    if (adapter := getattr(watch.thread, "adapter", None)) is not None:
        yield
        adapter.calls.append(replace(call))
        return
    model, state, sources = call.args[0], call.argument(1, "state_dict"), watch.part(Sources)
    # As after `state = model.state_dict(); state.update(what_fits)`, which no load objects to.
    untouched = _own_entries(model, state) if sources.with_weights() else set()
    yield
    path, token = sources.path_of(state), watch.token()
    if not isinstance(state, Mapping) and call.error is not None:
        attempt = WatchedCall(token=token, text=str(call.error), path=path, stack=lines.stack())
        watch.send(contents.of_a_state(state, attempt))
        attach(call.error, token=token)
        return
    outline = Outline(state if isinstance(state, Mapping) else {})
    may_mend = watch.fix and not (call.error and would_be_caught(watch, call.error))
    if (repair := _consult(watch, call, outline, path, token, may_mend)) is not None:
        _heal(model, repair["heal"])
        mended = _mended(outline, repair)
        if call.again_with(1, "state_dict", mended):
            watch.send(Mended(kind="mended", token=token))
            _consult(watch, call, Outline(mended), path, token := watch.token(), may_mend=False)
    _enter(watch, call, path, untouched)
    watch.thread.token = token
    if call.error is not None:
        attach(call.error, token=token)


def _own_entries(model: nn.Module, state: object) -> set[str]:
    entries = state if isinstance(state, dict) else {}
    given = ((name, tensor, entries.get(name)) for name, tensor in all_tensors(model).items())
    return {
        name
        for name, tensor, entry in given
        if isinstance(entry, torch.Tensor) and memory_of(entry) == memory_of(tensor)
    }


def _enter(watch: Watch, call: Call, path: str | None, untouched: set[str]) -> None:
    """Enter a load in the ledger. One that failed has still filled the keys that matched."""
    model, trial = call.args[0], objections_of(call)
    missed = {*trial["missing"], *trial["mismatched"]}
    # A target network is loaded at every step, with the same outcome.
    seen = ("entered", lines.site(lines.stack()), id(model), *sorted(missed))
    watch.part(_Seen)[seen] += 1
    if trial["error"] or (not path and watch.part(_Seen)[seen] > _MOST_ALIKE):
        return
    note_slots(watch, model, path, missed, untouched)
    if path or missed or untouched or watch.part(Ledger).has_gaps:
        # load_model raises an error of its own afterwards.
        has_failed = call.error is not None or (missed and getattr(watch.thread, "enforced", False))
        note_load(watch, model, path, bool(has_failed))
    if path:
        modes.follow(watch, model, path)


def _consult(
    watch: Watch, call: Call, outline: Outline, path: str | None, token: str, may_mend: bool
) -> Any:
    model, trial, stack = call.args[0], objections_of(call), lines.stack()
    if call.error is None:
        known = watch.part(Ledger).slots(watch, model) if trial["missing"] else ()
        has_gaps = trial["unexpected"] or {*trial["missing"]} - {
            s.name for s in known if is_given(s)
        }
        if not has_gaps and (path is None or not _has_odd_values(model, outline)):
            if watch.is_first(("loaded", lines.site(stack), path)):
                watch.send(Tally(kind="counted", what="load"))
            return None
        seen = (lines.site(stack), path, *trial["missing"], None, *trial["unexpected"])
        watch.part(_Seen)[seen] += 1
        if watch.part(_Seen)[seen] > _MOST_ALIKE and not watch.fix:
            return None
    slots = watch.part(Ledger).slots(watch, model)
    event = StateDictLoad(
        kind="load",
        token=token,
        text=None if call.error is None else str(call.error),
        path=path,
        stack=stack,
        model=described(watch, model),
        built=layer_lines(watch, model),
        groups=outline.groups,
        objections=trial,
        is_strict=bool(call.argument(2, "strict", True)),
        is_enforced=getattr(watch.thread, "enforced", False),
        slots={slot.name: slot.token for slot in slots},
        may_mend=may_mend,
        place=watch.part(Sources).place_of(path, outline.dicts[""]),
    )
    return watch.send(event, {"read": outline.read, "values": lambda names: _values(model, names)})


def objections_of(call: Call) -> Objections:
    if call.error is None:
        missing, unexpected = call.result or ((), ())
        problems: list[str] = []
    else:
        inside = call.error.__traceback__
        known = inside.tb_frame.f_locals if inside else {}
        missing, unexpected = known.get("missing_keys", ()), known.get("unexpected_keys", ())
        problems = known.get("error_msgs") or [f"{type(call.error).__name__}: {call.error}"]
    others = [text for text in problems if not any(words in text for words in _EXPLAINED)]
    return {
        "missing": list(missing),
        "unexpected": list(map(str, unexpected)),
        "mismatched": _MISMATCH.findall("".join(problems)),
        "error": brief(others[0], 400) if others else None,
    }


def _has_odd_values(model: nn.Module, outline: Outline) -> bool:
    """Tell, at the speed of memory, whether the rules about values could find anything."""
    tensors, sources = all_tensors(model), dict[int, int]()
    for name, (number, _, _, form) in outline.groups[""]["tensors"].items():
        tensor = tensors.get(name, outline.tensors[number])
        if form == "meta":
            return True
        if form != "dense" or form_of(tensor) != "dense":
            continue
        is_tied_anew = sources.setdefault(memory_of(tensor), number) != number
        if (
            is_tied_anew
            or tensor.is_floating_point() != outline.tensors[number].is_floating_point()
        ):
            return True
        if tensor.is_floating_point() and tensor.element_size() > 1 and tensor.numel():
            ends = torch.stack(torch.aminmax(tensor.detach())).tolist()
            if not all(abs(end) < float("inf") for end in ends):
                return True
    return False


def _values(model: nn.Module, names: list[str]) -> dict[str, Any]:
    tensors = all_tensors(model)
    return {
        name: (
            dtype_name(tensors[name]),
            tuple(tensors[name].shape),
            bytes(raw_bytes(tensors[name])),
        )
        for name in names
        if name in tensors and form_of(tensors[name]) == "dense"
    }


def _heal(model: nn.Module, names: list[str]) -> None:
    tensors, copies = all_tensors(model), dict[object, torch.Tensor]()
    for tensor in (tensors[name] for name in names if name in tensors):
        tensor.data = copies.setdefault(identity(tensor), dense_copy(tensor))


def _mended(outline: Outline, repair: dict[str, Any]) -> Any:
    """Make the state dict that the doctor describes. The program's own stays as it is."""
    state: Any = OrderedDict()
    for name, source in repair["tensors"].items():
        state[name] = outline.tensors[source] if isinstance(source, int) else _tensor(*source)
    entries = outline.dicts[repair["group"]]
    state.update({new: entries[old] for new, old in repair["others"].items()})
    if repair["modules"] is not None:
        records = entries._metadata  # type: ignore[attr-defined]
        state._metadata = {new: records[old] for new, old in repair["modules"].items()}
    return state


def _tensor(dtype: str, shape: tuple[int, ...], data: bytes) -> torch.Tensor:
    if not data:
        return torch.empty(shape, dtype=getattr(torch, dtype))
    return torch.frombuffer(bytearray(data), dtype=getattr(torch, dtype)).view(shape)
