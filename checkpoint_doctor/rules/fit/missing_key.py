"""Keys that the model wants and the file lacks."""

from collections.abc import Iterator

from checkpoint_doctor.core import layout
from checkpoint_doctor.core.findings import Severity, Side
from checkpoint_doctor.core.model import ModelTensor
from checkpoint_doctor.core.steps import (
    Step,
    derive,
    formula,
    lossy,
    safe,
)
from checkpoint_doctor.matching.fit import Fit
from checkpoint_doctor.matching.ties import tie_formula
from checkpoint_doctor.rules.fit.common import by_depth, depth_text, take_from_model
from checkpoint_doctor.rules.interface import Diagnosis, Rule, Subject


def check(subject: Subject) -> Iterator[Diagnosis]:
    fit = subject.fit
    if fit is None:
        return
    if fit.tied_absent:
        yield _tied(fit, subject.format.records_ties)
    absent = set(fit.missing)
    counters = {
        name: wanted
        for name in fit.missing
        if name.endswith("num_batches_tracked")
        and name.replace("num_batches_tracked", "running_mean") not in absent
        and (wanted := fit.model.tensors.get(name))
    }
    if counters:
        yield _counters(fit, list(counters.values()))
    loader = fit.model.loader
    unused = {name: reason for name in fit.missing if (reason := loader.why_optional(name))}
    if unused:
        message = " ".join(dict.fromkeys(unused.values()))
        yield Diagnosis(Severity.INFO, Side.PAIR, tuple(unused), message, "Nothing to do.")
    others = [name for name in fit.missing if name not in counters and name not in unused]
    for change, names in by_depth(fit, others).items():
        repair = take_from_model(fit, names)
        cause = depth_text(change) if change else "The model has tensors that the file lacks."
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


def _tied(fit: Fit, is_safetensors: bool) -> Diagnosis:
    wanted, (tensor, _) = next(iter(fit.tied_absent.items()))
    keys = tuple(absent.name for absent in fit.tied_absent)
    cause = f"The model ties {wanted.name} to {tensor.name}, and the file has only the second."
    # safetensors.torch.load_model fails on a model with a transposed tie.
    transposed = any(
        t.within and not layout.is_contiguous(t.shape or (), t.stride or ())
        for absent, source in fit.tied_absent.items()
        for t in (absent, source.wanted)
    )
    if is_safetensors and not transposed:
        message = (
            f"{cause} That is usual in safetensors, whose loaders tie them again; a plain "
            "load_state_dict would miss the key."
        )
        return Diagnosis(
            Severity.INFO, Side.PAIR, keys, message, "Load with safetensors.torch.load_model."
        )
    steps = [
        derive(
            {
                fit.weights.key_for(absent.name): tie_formula(
                    source.tensor.key, source.wanted, absent
                )
            }
        )
        for absent, source in fit.tied_absent.items()
    ]
    return Diagnosis(
        Severity.ERROR,
        Side.PAIR,
        keys,
        f"{cause} {fit.model.loader.on_missing}",
        "`fix --model` restores the key, with the values of its tie.",
        safe("restored the tied key", steps),
    )


def _counters(fit: Fit, counters: list[ModelTensor]) -> Diagnosis:
    def zero(wanted: ModelTensor) -> Step:
        value = formula("constant", values=0, dtype=wanted.dtype.name)
        return derive({fit.weights.key_for(wanted.name): value})

    matters = any(wanted.counts_batches for wanted in counters)
    return Diagnosis(
        Severity.ERROR,
        Side.PAIR,
        tuple(wanted.name for wanted in counters),
        "BatchNorm's counter of batches is absent, although `_metadata` promises it. "
        + fit.model.loader.on_missing,
        "With momentum=None the counter weighs the average, so only `fix --unsafe` sets it to 0."
        if matters
        else "`fix --model` adds it as 0, which changes no output.",
        (lossy if matters else safe)("added the counter as 0", map(zero, counters)),
    )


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
    repair="Safe: a tied key's alias is restored, and an absent batch counter is added. Unsafe: "
    "anything else is taken, untrained, from the freshly built model.",
    symptoms=("missing key(s)", "newly initialized"),
    needs_model=True,
)
