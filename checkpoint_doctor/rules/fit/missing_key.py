"""Keys that the model wants and the file lacks."""

from collections.abc import Iterable, Iterator

from checkpoint_doctor.core.findings import Severity, Side
from checkpoint_doctor.core.steps import (
    Repair,
    derive,
    fresh,
    lossy,
)
from checkpoint_doctor.matching.fit import Fit
from checkpoint_doctor.rules.fit.claimed import claims_of
from checkpoint_doctor.rules.fit.common import by_depth
from checkpoint_doctor.rules.interface import Diagnosis, Rule, Subject


def check(subject: Subject) -> Iterator[Diagnosis]:
    fit = subject.fit
    if fit is None:
        return
    yield from claims_of("missing-key")(subject)
    loader = fit.model.loader
    unused = {name: reason for name in fit.missing if (reason := loader.why_optional(name))}
    if unused:
        message = " ".join(dict.fromkeys(unused.values()))
        yield Diagnosis(Severity.INFO, Side.PAIR, tuple(unused), message, "Nothing to do.")
    others = [name for name in fit.missing if name not in unused]
    for change, names in by_depth(fit, others).items():
        repair = _take_from_model(fit, names)
        cause = change.text if change else "The model has tensors that the file lacks."
        yield Diagnosis(
            Severity.ERROR,
            Side.PAIR,
            tuple(names),
            f"{cause} {loader.on_missing}",
            "Build the model as it was when the file was saved."
            + (
                " Or `fix --unsafe` takes these, untrained, from the freshly built model."
                if repair
                else ""
            ),
            repair,
        )


def _take_from_model(fit: Fit, names: Iterable[str]) -> Repair | None:
    known = filter(fit.model.tensors.__contains__, names)
    steps = [derive({fit.weights.key_for(name): fresh(name)}) for name in known]
    if not steps or not fit.has_fresh_values or not fit.shares_any_tensor:
        return None
    return lossy("took untrained values from the freshly built model", steps)


RULE = Rule(
    "missing-key",
    check,
    summary="The model has a tensor that the file lacks",
    what="The model gained layers, a tied key was dropped on saving, or BatchNorm's "
    "`num_batches_tracked` was filtered out. Keys that the model's load hooks make up for are not "
    "missing.",
    consequence="`load_state_dict` fails. With `strict=False`, and under `from_pretrained`, the "
    "tensor silently keeps its random values. A tied key may be absent from safetensors.",
    example="Net(depth=6).load_state_dict(Net(depth=4).state_dict())",
    repair="Safe: a tied key's alias is restored, and an absent batch counter is added. Unsafe, "
    "a guess: tensors that the file has fused, split or stacked are rearranged. None "
    "where it is ambiguous which values go where. Unsafe, a loss: anything else is taken, "
    "untrained, from the freshly built model.",
    symptoms=("missing key(s)", "newly initialized"),
    needs_model=True,
)
