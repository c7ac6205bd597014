"""An adapter that holds nothing, or changes nothing."""

from collections.abc import Iterator
from typing import TYPE_CHECKING

from checkpoint_doctor.core.findings import Severity, Side
from checkpoint_doctor.core.index import Tensor
from checkpoint_doctor.core.text import count_text
from checkpoint_doctor.rules.interface import Diagnosis, Rule, Subject, keys_of
from checkpoint_doctor.rules.models.adapters import on_adapters

if TYPE_CHECKING:
    from checkpoint_doctor.bundles.adapters.contents import Adapter


def _examine(subject: Subject, adapter: "Adapter") -> Iterator[Diagnosis]:
    from checkpoint_doctor.bundles.adapters.advice import SAVED_EMPTY, other_convention

    # `adapter-keys` reports those.
    if other_convention(entry.tensor.key for entry in adapter.entries):
        return
    layers, is_lora = adapter.layers(), adapter.config.variant is None
    hollow = [entry.tensor for entry in adapter.entries if not entry.tensor.view.numel]
    if not adapter.entries or (is_lora and not layers):
        held = "no LoRA matrices" if adapter.entries else "no tensors"
        message = f"The adapter holds {held}. PEFT loads it, and the layers stay the base's."
        yield Diagnosis(Severity.ERROR, Side.FILE, (), message, SAVED_EMPTY)
    elif hollow and (is_lora or len(hollow) == len(adapter.entries)):
        message = "These tensors have no elements, so PEFT fails with a size mismatch."
        yield Diagnosis(Severity.ERROR, Side.FILE, keys_of(hollow), message, SAVED_EMPTY)
    elif is_lora:
        factors = (_zeros(subject, layer.up, layer.down) for layer in layers.values())
        if zeros := [found[0] for found in factors if found]:
            yield _unchanged(adapter, zeros, len(layers))


def _zeros(subject: Subject, *factors: Tensor | None) -> list[Tensor]:
    summaries = subject.summaries
    return [t for t in factors if t is not None and t in summaries and summaries[t].all_zero]


def _unchanged(adapter: "Adapter", zeros: list[Tensor], layer_count: int) -> Diagnosis:
    hint = (
        "Check that the optimizer was given these parameters, that gradients reach them, and that "
        "the adapter was saved after training."
    )
    if len(zeros) < layer_count:
        message = (
            f"In {len(zeros):,} of {count_text(layer_count, 'layer')} a matrix is all zero, as it "
            "stays in layers that training does not reach."
        )
        return Diagnosis(Severity.INFO, Side.FILE, keys_of(zeros), message, hint)
    has_more = any(adapter.saved())
    message = (
        "In every layer lora_B or lora_A is all zero, as before training, so the adapter changes "
        f"nothing{' but the modules that it saves whole' * has_more}."
    )
    severity = Severity.WARNING if has_more else Severity.ERROR
    return Diagnosis(severity, Side.FILE, keys_of(zeros), message, hint)


RULE = Rule(
    "empty-adapter",
    on_adapters(_examine),
    summary="A PEFT adapter holds nothing, or changes nothing",
)
