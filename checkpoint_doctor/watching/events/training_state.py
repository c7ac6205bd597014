"""Optimizer, scheduler and scaler state, held against the live object that takes it."""

from checkpoint_doctor.core import layout
from checkpoint_doctor.core.facts import Facts
from checkpoint_doctor.core.findings import Severity, Side
from checkpoint_doctor.core.steps import safe
from checkpoint_doctor.probe.hooks.events import (
    OptimizerLoad,
    ScalerLoad,
    SchedulerLoad,
    WatchedCall,
)
from checkpoint_doctor.rules.interface import Diagnosis
from checkpoint_doctor.rules.layout.optimizer_layout import StateLayout
from checkpoint_doctor.rules.program import foreign_state
from checkpoint_doctor.rules.training.optimizer_fit import (
    MOMENTS,
    OptimizerDiffers,
    StateDifference,
    misplaced,
    parameter_shape,
)
from checkpoint_doctor.watching.event import Event
from checkpoint_doctor.watching.item import Item
from checkpoint_doctor.watching.journal import Journal
from checkpoint_doctor.watching.unexplained import unexplained


def optimizer(journal: Journal, event: Event[OptimizerLoad]) -> bool:
    facts = foreign_state.of_optimizer(event.data) or _other_parameters(event)
    if facts or event.failed:
        _record(journal, event, "optimizer-mismatch", facts)
    elif found := _other_layout(event.data):
        journal.add(event, [item := Item("optimizer-layout", found).at(event.site)])
        return journal.may_mend(event, item)
    return False


def _other_parameters(event: Event[OptimizerLoad]) -> OptimizerDiffers | None:
    live, saved = event.data["groups"], event.data["saved_groups"]
    facts = OptimizerDiffers(
        difference=StateDifference.COUNT,
        group_sizes=tuple(len(group["states"]) for group in saved),
        against="optimizer",
        expected_sizes=tuple(len(group["layouts"]) for group in live),
    )
    if facts.group_sizes != facts.expected_sizes:
        # A subclass or a load hook may take such a state.
        return facts if event.failed else None
    states = (state for group in saved for state in group["states"])
    found = misplaced(
        [parameter_shape({name: shape for name, (shape, _) in state.items()}) for state in states],
        [strided[0] if strided else None for group in live for strided in group["layouts"]],
        [name for group in saved for name in group["names"]],
        [name for group in live for name in group["names"]],
    )
    if found is None:
        return None
    return facts.replace(difference=found[0], shapes=tuple(dict.fromkeys(found[1].values())))


def _other_layout(load: OptimizerLoad) -> Diagnosis | None:
    pairs = (
        (state, parameter, saved["settings"].get("fused"))
        for live, saved in zip(load["groups"], load["saved_groups"], strict=False)
        for state, parameter in zip(saved["states"], live["layouts"], strict=False)
    )
    odd: dict[str, StateLayout] = {}
    severity = Severity.WARNING
    for number, (state, parameter, is_fused) in enumerate(pairs):
        for name in filter(state.__contains__, MOMENTS):
            shape, stride = state[name]
            if parameter and parameter[0] == shape and not layout.same_layout(*parameter, stride):
                facts = StateLayout(stride=stride, parameter_stride=parameter[1])
                odd[f"state/{number}/{name}"] = facts
                severity = Severity.ERROR if is_fused else severity
    if not odd:
        return None
    repair = safe("laid the optimizer's state out like its parameters", ())
    return Diagnosis(severity, Side.PAIR, tuple(odd), next(iter(odd.values())), repair)


def _record(
    journal: Journal,
    event: Event[WatchedCall],
    rule: str,
    facts: Facts | None,
    severity: Severity = Severity.ERROR,
) -> None:
    if facts is not None:
        journal.add(event, [Item(rule, Diagnosis(severity, Side.PAIR, (), facts)).at(event.site)])
    elif event.failed:
        journal.add(event, [unexplained(event, "load_state_dict")])


def scheduler(journal: Journal, event: Event[SchedulerLoad]) -> None:
    _record(journal, event, "foreign-state", foreign_state.of_scheduler(event.data))


def scaler(journal: Journal, event: Event[ScalerLoad]) -> None:
    severity = Severity.ERROR if event.data["is_enabled"] else Severity.WARNING
    _record(journal, event, "foreign-state", foreign_state.of_scaler(event.data), severity)
