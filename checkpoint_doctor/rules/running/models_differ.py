"""The two models of a port compute different things."""

from collections.abc import Iterator

from checkpoint_doctor.core.facts import Facts, Reader, Words
from checkpoint_doctor.core.findings import Severity, Side
from checkpoint_doctor.core.running import Departure, Parting
from checkpoint_doctor.core.text import dims_text, list_text
from checkpoint_doctor.rules.interface import Diagnosis, Rule, Subject


class ModelsDiffer(Facts):
    """Where each model of a port first computes values that the other does not."""

    rules = ("models-differ",)
    parting: Parting

    def words(self, reader: Reader) -> Words:
        return Words(" ".join(_sentences(self.parting)), _hint(self.parting))


def check(subject: Subject) -> Iterator[Diagnosis]:
    if (parting := subject.parting) is not None:
        layers = [side.first or side.last for side in (parting.new, parting.old)]
        yield Diagnosis(
            Severity.ERROR,
            Side.MODEL,
            (),
            facts=ModelsDiffer(parting=parting),
            locations=tuple(place for layer in layers if layer for place in layer.locations),
        )


def _sentences(parting: Parting) -> Iterator[str]:
    if parting.difference is not None:
        yield f"The port failed its proof: the outputs differ by up to {parting.difference:.2g}."
    yield f"--model first differs from the other {_where(parting.new)}."
    yield f"--from-model does so {_where(parting.old)}."
    if parting.lacking is not None:
        name, shape = parting.lacking
        yield f"Nothing that is left in --from-model can make {name} {dims_text(shape)}."
    new, old = parting.new, parting.old
    if new.first is None and set(new.output_shapes[:1]).isdisjoint(old.output_shapes):
        shapes = [list_text(map(dims_text, side.output_shapes)) for side in (new, old)]
        yield f"The one returns {shapes[0]}, and the other {shapes[1]}."


def _where(side: Departure) -> str:
    if side.first is None:
        return f"after its last layer, {side.last}" if side.last else "in its output"
    if not side.at_input:
        return f"in {side.first}"
    if side.last is None:
        return f"before its first layer, {side.first}"
    if side.last.name == side.first.name:
        return f"within {side.first}"
    return f"between {side.last.name or 'its last product'} and {side.first}"


def _hint(parting: Parting) -> str:
    if parting.old_gives_nan:
        return "--from-model gives NaN, which proves nothing. `inspect --input` says where."
    if parting.ran_out_of_time:
        return "The search ran out of time there. Give a smaller --input, or raise --model-timeout."
    return "Compare the two there. Make --model compute the same, and port again."


RULE = Rule(
    "models-differ",
    check,
    summary="No arrangement of the weights gives equal outputs in the two models of a port",
    needs_model=True,
)
