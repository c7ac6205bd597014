"""Keys that the file lacks, but whose values it has under a key that the model ties them to."""

from collections.abc import Iterator

from checkpoint_doctor.core import layout
from checkpoint_doctor.core.findings import Severity
from checkpoint_doctor.core.model import ModelTensor
from checkpoint_doctor.matching.claims import Claim, Pair
from checkpoint_doctor.matching.ledger import KeyLedger
from checkpoint_doctor.matching.mismatch import Mismatch, Phrases
from checkpoint_doctor.matching.ties import by_memory, settled_values, tie_formula


class AbsentTie(Mismatch):
    """The model ties `name` to `tied_to`, and the file has only the second."""

    rules = ("missing-key",)
    name: str
    tied_to: str
    # Whether the loaders of the file's format make up for it.
    is_restored: bool

    def phrases(self) -> Phrases:
        problem = f"The model ties {self.name} to {self.tied_to}, and the file has only the second."
        if self.is_restored:
            outcome = "safetensors' loaders tie them again; a plain load_state_dict misses the key."
            return Phrases(problem, outcome, "Load with safetensors.torch.load_model.")
        repair = "restores the key, with the values of its tie"
        return Phrases(problem, self.loader.on_missing, repair=repair)


def _sources(ledger: KeyLedger) -> dict[ModelTensor, Pair]:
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


def claims(ledger: KeyLedger) -> Iterator[Claim]:
    sources = _sources(ledger)
    if not sources:
        return
    first, (tensor, _) = next(iter(sources.items()))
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
    is_restored = ledger.ties_are_restored and not transposed
    yield Claim(
        rule="missing-key",
        severity=Severity.INFO if is_restored else Severity.ERROR,
        moves=moves,
        facts=AbsentTie(name=first.name, tied_to=tensor.name, is_restored=is_restored),
        action=None if is_restored else "restored the tied key",
    )
