"""Keys that the file lacks, but whose values it has under a key that the model ties them to."""

from collections.abc import Iterator

from checkpoint_doctor.core import layout
from checkpoint_doctor.core.findings import Severity
from checkpoint_doctor.core.model import ModelTensor
from checkpoint_doctor.matching.claims import Claim, Pair
from checkpoint_doctor.matching.conventions.interface import Convention
from checkpoint_doctor.matching.ledger import Ledger
from checkpoint_doctor.matching.ties import by_memory, settled_values, tie_formula


def _sources(ledger: Ledger) -> dict[ModelTensor, Pair]:
    pairs = ledger.pairs() if ledger.missing else []
    largest = {memory: sharers[0] for memory, sharers in by_memory(pairs).items()}
    # The file may have the tied key too, under another name.
    renamed = {tensor.view for tensor in ledger.extra.values()}
    by_tie = {pair.wanted.tie: pair for pair in reversed(pairs)}
    return {
        absent: source
        for absent in map(ledger.model.tensors.get, ledger.missing)
        if absent
        and (source := by_tie.get(absent.tie, largest.get(absent.memory)))
        and settled_values(source, absent)
        and source.tensor.view not in renamed
    }


def claims(ledger: Ledger) -> Iterator[Claim]:
    sources = _sources(ledger)
    if not sources:
        return
    first, (tensor, _) = next(iter(sources.items()))
    cause = f"The model ties {first.name} to {tensor.name}, and the file has only the second."
    moves = tuple(
        ledger.move([], {absent.name: tie_formula(source.tensor.key, source.wanted, absent)})
        for absent, source in sources.items()
    )
    # safetensors.torch.load_model fails on a model with a transposed tie.
    transposed = any(
        t.within and not layout.is_contiguous(t.shape or (), t.stride or ())
        for absent, source in sources.items()
        for t in (absent, source.wanted)
    )
    if ledger.ties_are_restored and not transposed:
        yield Claim(
            rule="missing-key",
            severity=Severity.INFO,
            moves=moves,
            message=f"{cause} That is usual in safetensors, whose loaders tie them again; a plain "
            "load_state_dict would miss the key.",
            hint="Load with safetensors.torch.load_model.",
        )
    else:
        yield Claim(
            rule="missing-key",
            moves=moves,
            message=f"{cause} {ledger.model.loader.on_missing}",
            hint="`fix --model` restores the key, with the values of its tie.",
            action="restored the tied key",
        )


CONVENTION = Convention(claims)
