"""Optimizer, scheduler and scaler state, held against the live object that takes it."""

from collections import Counter
from collections.abc import Iterable, Iterator
from difflib import SequenceMatcher
from itertools import takewhile
from typing import Any

from checkpoint_doctor.core import layout
from checkpoint_doctor.core.findings import Severity, Side
from checkpoint_doctor.core.steps import safe
from checkpoint_doctor.core.text import count_text, dims_text, list_text
from checkpoint_doctor.rules.interface import Diagnosis
from checkpoint_doctor.rules.program import foreign_state, other_contents
from checkpoint_doctor.watching.event import Event
from checkpoint_doctor.watching.item import Item
from checkpoint_doctor.watching.journal import Journal
from checkpoint_doctor.watching.unexplained import unexplained

# Other state may have a shape of its own by design, as Adafactor's has.
_MOMENTS = ("exp_avg", "exp_avg_sq", "momentum_buffer", "square_avg", "sum", "exp_inf")
_HINT = (
    "If the program resumes by itself, this may be another run's checkpoint, whose weights it "
    "takes too: give it a new output folder. Otherwise build the optimizer as it was when the "
    "state was saved, or resume with a fresh one."
)


def optimizer(journal: Journal, event: Event) -> bool:
    if event["is_none"]:
        found = other_contents.of_use({(): {"kind": "none"}}, (), "no optimizer can load")
        found = found._replace(message=found.message.replace("The file", "The optimizer's state"))
        journal.add(event, [Item(other_contents.RULE.name, found).at(event.site)])
        return False
    problem = _other_class(event) or _other_groups(event) or _other_parameters(event)
    if problem is not None:
        message = f"The state for this {event['name']} {problem}"
        items = [
            Item("optimizer-mismatch", Diagnosis(Severity.ERROR, Side.PAIR, (), message, _HINT))
        ]
    else:
        items = (
            [unexplained(event, "load_state_dict")] if event.failed else list(_other_layout(event))
        )
    journal.add(event, [item.at(event.site) for item in items])
    return any(journal.may_mend(event, item) for item in items)


def _other_class(event: Event) -> str | None:
    if not event["saved_groups"]:
        return f"is not an optimizer's: it has {list_text(event['saved']) or 'no keys'}."
    own, saved = event["groups"][0]["settings"], event["saved_groups"][0]["settings"]
    kinds = foreign_state.class_of(saved, event["classes"])
    decoupled = saved.get("decoupled_weight_decay")
    if {"Adam", "AdamW"}.intersection(kinds):
        kinds = {True: ["AdamW"], False: ["Adam"], None: ["Adam", "AdamW"]}[decoupled]
    if event["lacking"] and not event.failed:
        lacking = list_text(f"`{name}`" for name in event["lacking"])
        return (
            f"was saved by {' or '.join(kinds) or 'another class'}. It loads, and replaces the "
            f"settings, so a step fails for want of {lacking}."
        )
    ours = {event["name"], *foreign_state.class_of(own, event["classes"])}
    has_foreign_settings = bool(saved.keys() - own.keys() - {"initial_lr"})
    if (
        event["name"] in event["classes"]
        and has_foreign_settings
        and ours.isdisjoint(kinds or ours)
    ):
        return f"was saved by {' or '.join(kinds)}, whose moments are not this class's."
    is_decayed = any(group["settings"].get("weight_decay") for group in event["saved_groups"])
    if is_decayed and {decoupled, own.get("decoupled_weight_decay")} == {True, False}:
        return (
            f"was saved by {' or '.join(kinds)}. It loads, and weight decay is silently applied in "
            "another way than the program or the earlier run did."
        )
    return None


def _other_groups(event: Event) -> str | None:
    own = [len(group["layouts"]) for group in event["groups"]]
    saved = [len(group["state"]) for group in event["saved_groups"]]
    if own == saved or not event.failed:
        return None

    def described(sizes: list[int]) -> str:
        split = f" (of {list_text(map(str, sizes), 8)})" * (len(sizes) > 1)
        return f"{count_text(sum(sizes), 'parameter')} in {count_text(len(sizes), 'group')}{split}"

    counts = f"has {described(saved)}, and the optimizer {described(own)}. The load fails."
    return f"{counts}{_who_differs(event, sum(own) - sum(saved))}"


def _who_differs(event: Event, surplus: int) -> str:
    if surplus < 0:
        left_out = event["left_out"]
        return (
            f" The optimizer leaves out {_parts_text(left_out)}, which was trained when the state "
            "was saved, and is frozen or not given to it now."
        ) * (len(left_out) == -surplus)
    if not surplus:
        return " The same number of parameters is grouped otherwise, as for weight decay."
    saved = [group["state"] for group in event["saved_groups"]] + [[]] * len(event["groups"])
    groups = zip(event["owners"], event["groups"], saved, strict=False)
    added = [name for names, own, states in groups for name in _stateless(names, own, states)]
    if len(added) != surplus or None in added:
        return ""
    return (
        f" Going by the shapes, the state has nothing for {_parts_text(filter(None, added))}: "
        "that was frozen when the state was saved and is unfrozen now, or it is new."
    )


def _stateless(names: list[Any], group: dict[str, Any], states: list[Any]) -> list[str | None]:
    """Line a group's shapes up with those of the saved moments, and return what is left over."""
    if len(names) == len(states):
        return []
    own = [layout and layout[0] for layout in group["layouts"]]
    held = [next((state[m][0] for m in _MOMENTS if state.get(m)), None) for state in states]
    blocks = SequenceMatcher(None, own, held, autojunk=False).get_matching_blocks()
    known = {at for block in blocks for at in range(block.a, block.a + block.size)}
    return [name for at, name in enumerate(names) if at not in known]


def _parts_text(names: Iterable[str]) -> str:
    layers = list(dict.fromkeys(name.rpartition(".")[0] or name for name in names))
    levels = zip(*(layer.split(".") for layer in layers), strict=False)
    shared = ".".join(level[0] for level in takewhile(lambda level: len(set(level)) == 1, levels))
    if shared and len(layers) > 1:
        return f"{count_text(len(layers), 'layer')} of `{shared}`"
    return list_text(f"`{layer}`" for layer in layers)


def _moments(event: Event) -> Iterator[tuple[str, Any, Any, bool]]:
    """Yield each moment's key and layout, its parameter's layout, and whether steps are fused."""
    pairs = (
        (state, parameter, bool(saved["settings"].get("fused")))
        for own, saved in zip(event["groups"], event["saved_groups"], strict=False)
        for state, parameter in zip(saved["state"], own["layouts"], strict=False)
    )
    for number, (state, parameter, is_fused) in enumerate(pairs):
        for name in _MOMENTS:
            if parameter and state.get(name):
                yield f"state/{number}/{name}", state[name], parameter, is_fused


def _other_parameters(event: Event) -> str | None:
    own, saved = (
        [n for group in event[side] for n in group["names"]] for side in ("groups", "saved_groups")
    )
    moments = list(_moments(event))
    odd = [(key, ours[0], its[0]) for key, ours, its, _ in moments if ours[0] != its[0]]
    if not odd:
        is_reordered = own != saved and sorted(own) == sorted(saved)
        return (
            "lists the parameters in another order, so each gets another's moments."
            if is_reordered
            else None
        )
    is_reordered = Counter(m[1][0] for m in moments) == Counter(m[2][0] for m in moments)
    key, ours, its = odd[0]
    cause = "lists the parameters in another order" if is_reordered else "is for other parameters"
    return (
        f"{cause}: "
        f"{key} is {dims_text(ours)}, and its parameter {dims_text(its)}. It loads, and the first "
        "step fails."
    )


def _other_layout(event: Event) -> Iterator[Item]:
    odd = [m for m in _moments(event) if not layout.same_layout(m[1][0], m[1][1], m[2][1])]
    if odd:
        is_fused = any(moment[3] for moment in odd)
        found = Diagnosis(
            Severity.ERROR if is_fused else Severity.WARNING,
            Side.PAIR,
            tuple(moment[0] for moment in odd),
            f"Optimizer state has stride {dims_text(odd[0][1][1])}, and its parameter "
            f"{dims_text(odd[0][2][1])}. load_state_dict keeps the difference; a fused step is "
            "then silently wrong on the CPU, or refused.",
            "`fix --model` lays the file's state out like the model's parameters.",
            safe("laid the optimizer's state out like its parameters", ()),
        )
        yield Item("optimizer-layout", found)


def _record(journal: Journal, event: Event, found: Diagnosis | None) -> None:
    if found is not None:
        journal.add(event, [Item(foreign_state.RULE.name, found).at(event.site)])
    elif event.failed:
        journal.add(event, [unexplained(event, "load_state_dict")])


def scheduler(journal: Journal, event: Event) -> None:
    facts = (event[name] for name in ("name", "own", "saved", "group_counts", "classes"))
    _record(journal, event, foreign_state.of_scheduler(*facts))


def scaler(journal: Journal, event: Event) -> None:
    _record(journal, event, foreign_state.of_scaler(event["saved"], event["enabled"]))
