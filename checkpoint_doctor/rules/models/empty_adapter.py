"""An adapter that holds nothing, or changes nothing."""

from collections.abc import Iterator
from typing import TYPE_CHECKING, Literal

from checkpoint_doctor.core.facts import Facts, Reader, Words
from checkpoint_doctor.core.findings import Severity, Side
from checkpoint_doctor.core.index import Tensor
from checkpoint_doctor.core.text import count_text
from checkpoint_doctor.rules.interface import Diagnosis, Rule, Subject, keys_of
from checkpoint_doctor.rules.models.adapters import on_adapters

if TYPE_CHECKING:
    from checkpoint_doctor.bundles.adapters.contents import Adapter


class AdapterLacks(Facts):
    """The adapter has no tensors, no LoRA matrices, or tensors that have no elements."""

    rules = ("empty-adapter",)
    told_apart_by = ("lacks",)
    lacks: Literal["tensors", "matrices", "elements"]

    def words(self, reader: Reader) -> Words:
        hint = "The trained values are not in it. A checkpoint of the run may still hold them."
        if self.lacks == "elements":
            return Words("These tensors have no elements, so PEFT fails to load them.", hint)
        held = "tensors" if self.lacks == "tensors" else "LoRA matrices"
        message = f"The adapter holds no {held}. PEFT loads it, and the layers stay the base's."
        return Words(message, hint)


class ZeroUpdate(Facts):
    """In `zero_layers` of the adapter's `layers`, lora_A or lora_B is all zero."""

    rules = ("empty-adapter",)
    zero_layers: int
    layers: int
    saves_whole_modules: bool

    def words(self, reader: Reader) -> Words:
        if self.zero_layers < self.layers:
            message = (
                f"In {self.zero_layers:,} of {count_text(self.layers, 'layer')} a matrix is all "
                "zero, so the adapter leaves those as they are."
            )
        else:
            but = " but the modules that it saves whole" if self.saves_whole_modules else ""
            message = (
                f"In every layer lora_B or lora_A is all zero, so the adapter changes nothing{but}."
            )
        return Words(
            message,
            "Check that the optimizer was given these parameters, that gradients reach them, and "
            "that the adapter was saved after training.",
        )


def _examine(subject: Subject, adapter: "Adapter") -> Iterator[Diagnosis]:
    from checkpoint_doctor.bundles.adapters.advice import other_convention

    # `adapter-keys` reports those.
    if other_convention(entry.tensor.key for entry in adapter.entries):
        return
    layers, is_lora = adapter.layers(), adapter.config.variant is None
    hollow = [entry.tensor for entry in adapter.entries if not entry.tensor.view.numel]
    if not adapter.entries or (is_lora and not layers):
        facts = AdapterLacks(lacks="matrices" if adapter.entries else "tensors")
        yield Diagnosis(Severity.ERROR, Side.FILE, (), facts=facts)
    elif hollow and (is_lora or len(hollow) == len(adapter.entries)):
        facts = AdapterLacks(lacks="elements")
        yield Diagnosis(Severity.ERROR, Side.FILE, keys_of(hollow), facts=facts)
    elif is_lora:
        factors = (_zeros(subject, layer.up, layer.down) for layer in layers.values())
        if zeros := [found[0] for found in factors if found]:
            yield _unchanged(adapter, zeros, len(layers))


def _zeros(subject: Subject, *factors: Tensor | None) -> list[Tensor]:
    summaries = subject.summaries
    return [t for t in factors if t is not None and t in summaries and summaries[t].all_zero]


def _unchanged(adapter: "Adapter", zeros: list[Tensor], layer_count: int) -> Diagnosis:
    has_more = any(adapter.saved())
    facts = ZeroUpdate(zero_layers=len(zeros), layers=layer_count, saves_whole_modules=has_more)
    severity = Severity.WARNING if has_more else Severity.ERROR
    if len(zeros) < layer_count:
        severity = Severity.INFO
    return Diagnosis(severity, Side.FILE, keys_of(zeros), facts=facts)


RULE = Rule(
    "empty-adapter",
    on_adapters(_examine),
    summary="A PEFT adapter holds nothing, or changes nothing",
)
