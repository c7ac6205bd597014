"""Weights that sit inside a larger checkpoint."""

from collections.abc import Iterator

from checkpoint_doctor.core.findings import Severity, Side
from checkpoint_doctor.core.index import GroupKind
from checkpoint_doctor.core.text import list_text
from checkpoint_doctor.core.ways import Cost, Way
from checkpoint_doctor.rules.interface import Diagnosis, Rule, Subject


def check(subject: Subject) -> Iterator[Diagnosis]:
    weights = subject.fit.weights if subject.fit else None
    if weights is None or (weights.editable and not weights.path):
        return
    where = f"under `{weights.path}`" if weights.path else "spread over several containers"
    if weights.group.kind is GroupKind.MODULE:
        where = f"inside a whole saved module{weights.path and ', '}{weights.path}"
    message = f"The weights are {where}, so load_state_dict cannot take the file as it is."
    hint = "`fix --extract` writes them as a plain state dict."
    if weights.rivals:
        message += (
            f" {list_text(weights.rivals)} would fit as well, and went unchecked against the model."
        )
        hint += " Choose the place with --key."
    if weights.twins:
        message += (
            f" {list_text(weights.twins)} has the same shapes under other names, and is neither "
            "checked nor repaired."
        )
        hint += f" If your program loads it too, run this again with `--key {weights.twins[0]}`."
    # A nested dict is one subscript away. Keys with one of two prefixes are not.
    severity = Severity.ERROR if weights.prefixed and weights.rivals else Severity.INFO
    # Which of several places is meant, only the user knows.
    ways = () if weights.rivals else (Way(("--extract",), Cost.EXTRAS),)
    yield Diagnosis(severity, Side.FILE, (), message, hint, ways=ways)


RULE = Rule(
    "nested-weights",
    check,
    summary="The weights are inside a trainer's dict or a pickled module",
    symptoms=('state_dict: "epoch"', '"state_dict"', "expected state_dict to be dict-like"),
    needs_model=True,
)
