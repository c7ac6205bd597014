"""An optimizer, a scheduler or a gradient scaler that is given another kind of state."""

from collections.abc import Collection, Mapping
from typing import Literal

from checkpoint_doctor.core.facts import Facts, Reader, Words
from checkpoint_doctor.core.text import count_text, list_text
from checkpoint_doctor.probe.hooks.events import OptimizerLoad, ScalerLoad, SchedulerLoad
from checkpoint_doctor.rules.interface import Rule, checked_elsewhere


class ForeignState(Facts):
    """The state that an object of class `taker` was given is not of its kind."""

    rules = ("foreign-state", "optimizer-mismatch")
    told_apart_by = ("problem",)
    taker: str
    problem: Literal["entries", "settings", "weight-decay", "groups"]
    entries: tuple[str, ...] = ()
    # The classes whose parameters the saved settings match best.
    alike: tuple[str, ...] = ()
    # The settings that the taker needs, and no longer has.
    lacking: tuple[str, ...] = ()
    # The state's count of parameter groups, and the optimizer's.
    group_counts: tuple[int, int] = (0, 0)

    def words(self, reader: Reader) -> Words:
        settings = f"has the settings of {' or '.join(self.alike) or 'another class'}."
        if self.lacking:
            settings += f" It lacks {list_text(f'`{name}`' for name in self.lacking)}."
        held = f"is another kind of dict: it has {list_text(self.entries)}."
        problem = {
            "entries": held if self.entries else "is empty.",
            "settings": settings,
            "weight-decay": f"{settings} The two apply weight decay in different ways.",
            "groups": f"is for {count_text(self.group_counts[0], 'parameter group')}, and the "
            f"optimizer has {self.group_counts[1]}.",
        }[self.problem]
        return Words(
            f"The state for this {self.taker} {problem}",
            "Build it as it was when the state was saved, or do not load its state.",
        )


def _classes_like(keys: Collection[str], classes: Mapping[str, list[str]]) -> tuple[str, ...]:
    """Return the classes whose parameters best match the keys of a state dict."""
    scores = {
        name: (len(set(keys).intersection(parameters)), -len(parameters))
        for name, parameters in classes.items()
    }
    best = max(scores.values(), default=(0, 0))
    return tuple(name for name, score in scores.items() if score == best and best[0] > 1)


def of_optimizer(load: OptimizerLoad) -> ForeignState | None:
    name, classes = load["name"], load["classes"]
    if not load["saved_groups"]:
        return ForeignState(taker=name, problem="entries", entries=tuple(load["entries"]))
    live, saved = load["groups"][0]["settings"], load["saved_groups"][0]["settings"]
    alike, decoupled = _classes_like(saved, classes), saved.get("decoupled_weight_decay")
    if {"Adam", "AdamW"}.intersection(alike):
        alike = ("Adam", "AdamW") if decoupled is None else ("AdamW" if decoupled else "Adam",)
    found = ForeignState(taker=name, problem="settings", alike=alike)
    if load["lacking"] and load["text"] is None:
        return found.replace(lacking=tuple(load["lacking"]))
    ours = {name, *_classes_like(live, classes)}
    has_foreign_settings = bool(saved.keys() - live.keys() - {"initial_lr"})
    if name in classes and has_foreign_settings and ours.isdisjoint(alike or ours):
        return found
    is_decayed = any(group["settings"].get("weight_decay") for group in load["saved_groups"])
    if is_decayed and {decoupled, live.get("decoupled_weight_decay")} == {True, False}:
        return found.replace(problem="weight-decay")
    return None


def of_scheduler(load: SchedulerLoad) -> ForeignState | None:
    """Versions of one class differ in private fields, so only parameters count as evidence."""
    name, classes, attributes, saved = load["name"], load["classes"], load["own"], load["entries"]
    parameters = {word for words in classes.values() for word in words} - {"optimizer", "verbose"}
    lacking = parameters.intersection(attributes) - set(saved)
    foreign = (parameters & set(saved)) - set(attributes) - set(classes.get(name, ()))
    alike = _classes_like(saved, classes)
    if "last_epoch" in attributes and "last_epoch" not in saved:
        return ForeignState(taker=name, problem="entries", entries=tuple(saved))
    if foreign or (lacking and name in classes and alike[:1] not in ((), (name,))):
        return ForeignState(taker=name, problem="settings", alike=alike)
    if load["group_counts"][0] not in (0, load["group_counts"][1]):
        return ForeignState(taker=name, problem="groups", group_counts=load["group_counts"])
    return None


def of_scaler(load: ScalerLoad) -> ForeignState | None:
    if "scale" in load["entries"] or not (load["entries"] or load["is_enabled"]):
        return None
    return ForeignState(taker=load["name"], problem="entries", entries=tuple(load["entries"]))


RULE = Rule(
    "foreign-state",
    checked_elsewhere,
    summary="A scheduler or scaler is given state that is not its own",
    symptoms=("source state dict is empty",),
)
