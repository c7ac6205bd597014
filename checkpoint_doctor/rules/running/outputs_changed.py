"""The model no longer computes what its reference recorded."""

from collections.abc import Iterator

from checkpoint_doctor.core.facts import Facts, Reader, Words
from checkpoint_doctor.core.findings import Severity, Side
from checkpoint_doctor.core.layout import Dims
from checkpoint_doctor.core.model import locations_at
from checkpoint_doctor.core.running import LayerInfo
from checkpoint_doctor.core.text import closeness_text, dims_text, list_text
from checkpoint_doctor.rules.interface import Diagnosis, Rule, Subject

_IF_MEANT = "If the change is meant, record it with --update-reference."


class OutputsChanged(Facts):
    """The worst `output`, and the `layer` where the change enters: a module's name, or `input`."""

    rules = ("outputs-changed",)
    reference: str
    output: str
    shape_before: Dims
    shape_after: Dims | None
    relative_error: float
    cosine: float | None
    top_agreement: float | None
    dtype: str
    tolerance: float
    # Empty for the model's own forward.
    layer: str
    line: str
    kind_before: str
    kind_after: str
    # The first layer within `layer` that is given other values.
    shows_in: LayerInfo | None
    recorded_input: tuple[str, ...]
    input_differs: bool

    def words(self, reader: Reader) -> Words:
        return Words(f"{self._size()} {self._place()}", _IF_MEANT)

    def _size(self) -> str:
        if self.shape_after is None:
            return f"Output {self.output} of {self.reference} is no longer returned."
        if self.shape_after != self.shape_before:
            return (
                f"Output {self.output} has the shape {dims_text(self.shape_after)}, and "
                f"{dims_text(self.shape_before)} in {self.reference}."
            )
        figures = closeness_text(self.relative_error, self.cosine, self.top_agreement)
        return (
            f"Output {self.output} differs from {self.reference}: {figures}. In {self.dtype}, an "
            f"error of {self.tolerance:g} is allowed."
        )

    def _place(self) -> str:
        if self.input_differs:
            given = list_text(self.recorded_input) or "the folder's own input"
            return f"The input is not the one that was recorded, from {given}."
        text = f"The change enters in {LayerInfo(self.layer, self.kind_after, self.line)}"
        if self.kind_before != self.kind_after:
            text += f", which was {self.kind_before}"
        return f"{text}, before it calls {self.shows_in}." if self.shows_in else f"{text}."


class FolderSettingsChanged(Facts):
    """A folder's tokenizer (then `layer` is `input`), labels or preprocessing have changed."""

    rules = ("outputs-changed",)
    reference: str
    layer: str
    # Each setting's name, with its value then and now.
    changes: dict[str, tuple[str, str]]

    def words(self, reader: Reader) -> Words:
        changes = (
            name if "sha256" in old + new else f"{name} ({old} then, {new} now)"
            for name, (old, new) in self.changes.items()
        )
        return Words(
            f"Changed since {self.reference} was recorded: {list_text(changes)}.", _IF_MEANT
        )


class NotMeasured(Facts):
    """What `option` asks for was not done, because of `reason`. That is not a pass."""

    rules = ("outputs-changed", "metric-out-of-bounds")
    option: str
    reason: str

    def words(self, reader: Reader) -> Words:
        return Words(
            f"Nothing was measured for {self.option}, because {self.reason}.",
            "Remove that cause, and check again.",
        )


def check(subject: Subject) -> Iterator[Diagnosis]:
    for found in subject.forward:
        if isinstance(found, OutputsChanged):
            lines = (found.line, found.shows_in.line if found.shows_in else "")
            places = tuple(place for line in dict.fromkeys(lines) for place in locations_at(line))
            yield Diagnosis(Severity.ERROR, Side.PAIR, (), facts=found, locations=places)
        elif isinstance(found, FolderSettingsChanged):
            yield Diagnosis(Severity.ERROR, Side.FILE, (), facts=found)
        elif isinstance(found, NotMeasured) and found.option != "--metric":
            yield Diagnosis(Severity.ERROR, Side.PAIR, (), facts=found)


RULE = Rule(
    "outputs-changed",
    check,
    summary="The model's outputs differ from those that `--reference` recorded",
    needs_model=True,
    command="ckpt-doctor check PATH --reference FILE",
)
