"""A scheduler or a gradient scaler that is given another's state."""

from collections.abc import Collection, Mapping

from checkpoint_doctor.core.findings import Severity, Side
from checkpoint_doctor.core.text import count_text, list_text
from checkpoint_doctor.rules.interface import Diagnosis, Rule, checked_elsewhere

_FRESH = "Build it as it was when the state was saved, or do not load its state."


def class_of(keys: Collection[str], classes: Mapping[str, Collection[str]]) -> list[str]:
    """Return the classes whose parameters best match the keys of a state dict."""
    scores = {name: (len(set(keys).intersection(own)), -len(own)) for name, own in classes.items()}
    best = max(scores.values(), default=(0, 0))
    return [name for name, score in scores.items() if score == best and best[0] > 1]


def of_scheduler(
    name: str,
    own: Collection[str],
    saved: Collection[str],
    group_counts: tuple[int, int],
    classes: Mapping[str, Collection[str]],
) -> Diagnosis | None:
    """Versions of one class differ in private fields, so only parameters count as evidence."""
    parameters = {word for words in classes.values() for word in words} - {"optimizer", "verbose"}
    lacking = sorted(parameters.intersection(own) - set(saved))
    foreign = sorted((parameters & set(saved)) - set(own) - set(classes.get(name, ())))
    if "last_epoch" in own and "last_epoch" not in saved:
        problem = f"is not a scheduler's: it has {list_text(saved) or 'no keys'}."
    elif foreign or (
        lacking and name in classes and class_of(saved, classes)[:1] not in ([], [name])
    ):
        kind = " or ".join(class_of(saved, classes)) or "another class"
        problem = (
            f"was saved by {kind}. A scheduler takes any state without complaint, and the learning "
            "rate then follows neither schedule."
        )
    elif group_counts[0] not in (0, group_counts[1]):
        problem = (
            f"is for {count_text(group_counts[0], 'parameter group')}, and the optimizer has "
            f"{group_counts[1]}. A later step fails, or leaves a group's learning rate as it is."
        )
    else:
        return None
    return Diagnosis(Severity.ERROR, Side.PAIR, (), f"The state for this {name} {problem}", _FRESH)


def of_scaler(saved: Collection[str], is_enabled: bool) -> Diagnosis | None:
    if "scale" in saved or not (saved or is_enabled):
        return None
    problem = (
        f"is not a scaler's: it has {list_text(saved)}."
        if saved
        else "is empty, as a disabled scaler's is, and this one is enabled."
    )
    message = f"The state for this GradScaler {problem}"
    return Diagnosis(
        Severity.ERROR if is_enabled else Severity.WARNING, Side.PAIR, (), message, _FRESH
    )


RULE = Rule(
    "foreign-state",
    checked_elsewhere,
    summary="A scheduler or scaler is given state that is not its own",
    symptoms=("source state dict is empty",),
)
