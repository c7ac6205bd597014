"""Weights that sit inside a larger checkpoint."""

from collections.abc import Iterator

from checkpoint_doctor.core.facts import Facts, Reader, Words
from checkpoint_doctor.core.findings import Severity, Side
from checkpoint_doctor.core.index import GroupKind
from checkpoint_doctor.core.text import list_text
from checkpoint_doctor.core.ways import Cost, Way
from checkpoint_doctor.rules.interface import Diagnosis, Rule, Subject


class NestedWeights(Facts):
    """The weights lie under `path`. It is empty if they are spread over several containers."""

    rules = ("nested-weights",)
    path: str
    is_in_a_dict: bool
    is_in_a_module: bool = False
    # Places that fit the model as well, and places with the same shapes under other names.
    rivals: tuple[str, ...] = ()
    twins: tuple[str, ...] = ()

    def words(self, reader: Reader) -> Words:
        where = f"under `{self.path}`" if self.path else "spread over several containers"
        if self.is_in_a_module:
            where = f"inside a whole saved module{self.path and ', '}{self.path}"
        message = f"The weights are {where}, so load_state_dict cannot take the file as it is."
        hint = "`fix --extract` writes them as a plain state dict."
        if self.rivals:
            message += f" {list_text(self.rivals)} would fit as well, and went unchecked."
            hint += " Choose the place with --key."
        if self.twins:
            message += (
                f" {list_text(self.twins)} has the same shapes under other names, and is neither "
                "checked nor repaired."
            )
            hint += f" If your program loads it too, run this again with `--key {self.twins[0]}`."
        if reader is not Reader.FILE and self.is_in_a_dict:
            subscripts = "".join(f'["{name}"]' for name in self.path.split("/"))
            hint = (
                f"Pass the part that holds the weights: `load_state_dict(checkpoint{subscripts})`"
            )
        return Words(message, hint)


def check(subject: Subject) -> Iterator[Diagnosis]:
    weights = subject.fit.weights if subject.fit else None
    if weights is None or (weights.editable and not weights.path):
        return
    facts = NestedWeights(
        path=weights.path,
        is_in_a_dict=weights.editable,
        is_in_a_module=weights.group.kind is GroupKind.MODULE,
        rivals=tuple(weights.rivals),
        twins=tuple(weights.twins),
    )
    # A nested dict is one subscript away. Keys with one of two prefixes are not.
    severity = Severity.ERROR if weights.prefixed and weights.rivals else Severity.INFO
    # Which of several places is meant, only the user knows.
    ways = () if weights.rivals else (Way(extract=True, cost=Cost.EXTRAS),)
    yield Diagnosis(severity, Side.FILE, (), ways=ways, facts=facts)


RULE = Rule(
    "nested-weights",
    check,
    summary="The weights are inside a trainer's dict or a pickled module",
    symptoms=('state_dict: "epoch"', '"state_dict"', "expected state_dict to be dict-like"),
    needs_model=True,
)
