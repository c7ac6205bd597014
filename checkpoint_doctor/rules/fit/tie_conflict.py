"""Different values for keys that share memory in the model."""

from collections.abc import Iterator

from checkpoint_doctor.core.facts import Facts, Reader, Words
from checkpoint_doctor.core.findings import Severity, Side
from checkpoint_doctor.core.index import Tensor
from checkpoint_doctor.core.loaders import Loader
from checkpoint_doctor.core.ways import Cost, Way
from checkpoint_doctor.matching.ties import by_memory, settled_values
from checkpoint_doctor.rules.interface import Diagnosis, Rule, Subject, keys_of


class TiedKeysInFile(Facts):
    """The model ties these keys, and the file has each of them."""

    rules = ("tie-conflict",)
    values_differ: bool
    loader: Loader

    def words(self, reader: Reader) -> Words:
        if not self.values_differ:
            return Words(
                "The model ties these keys, and the file has each of them. load_state_dict takes "
                "that; safetensors.torch.load_model calls all but one unexpected.",
                "Load with model.load_state_dict(load_file(path)), or keep one with `fix --drop "
                "KEY`.",
            )
        problem = "The model ties these keys, but the file has different values for them."
        if not self.loader.copies:
            return Words(
                f"{problem} {self.loader} leaves them untied, so each keeps its own.",
                "If that is meant, nothing to do.",
            )
        return Words(
            f'{problem} load_state_dict says "All keys matched", and the last one silently wins.',
            "Untie them in the model; or choose, by leaving one out with `fix --drop KEY`.",
        )


def check(subject: Subject) -> Iterator[Diagnosis]:
    fit, values = subject.fit, subject.values
    if fit is None:
        return
    loader = fit.model.loader
    conflicting: list[Tensor] = []
    repeated: list[Tensor] = []
    copies: list[Tensor] = []
    for first, *others in by_memory(fit.pairs).values():
        if not others:
            continue
        twins = {pair.wanted.tie: pair for pair in reversed(others)}
        views = (
            (settled_values(source, wanted), tensor.view)
            for tensor, wanted in others
            for source in (first, twins[wanted.tie])
        )
        comparable = ((ours, its) for ours, its in views if ours and ours.shape == its.shape)
        differs = values and any(values.equal(*both) is False for both in comparable)
        (conflicting if differs else repeated).extend(p.tensor for p in (first, *others))
        copies += [] if differs else [pair.tensor for pair in others]
    if conflicting:
        ways = tuple(Way(drop=(t.key,), cost=Cost.LOSS) for t in conflicting if loader.copies)
        severity = Severity.ERROR if loader.copies else Severity.INFO
        facts = TiedKeysInFile(values_differ=True, loader=loader)
        yield Diagnosis(severity, Side.PAIR, keys_of(conflicting), ways=ways, facts=facts)
    if repeated and subject.format.records_ties and loader.strict:
        ways = (Way(drop=tuple(tensor.key for tensor in copies)),) if values else ()
        facts = TiedKeysInFile(values_differ=False, loader=loader)
        yield Diagnosis(Severity.INFO, Side.PAIR, keys_of(repeated), ways=ways, facts=facts)


RULE = Rule(
    "tie-conflict",
    check,
    summary="The file has different values for keys that the model ties",
    needs_model=True,
)
