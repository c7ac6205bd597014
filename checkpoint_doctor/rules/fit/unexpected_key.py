"""Keys that the file has and the model does not want."""

from collections.abc import Iterator

from checkpoint_doctor.core.findings import Severity, Side
from checkpoint_doctor.core.index import Tensor
from checkpoint_doctor.core.steps import (
    drop,
    lossy,
    safe,
)
from checkpoint_doctor.matching.fit import Fit
from checkpoint_doctor.rules.fit.common import by_depth, depth_text
from checkpoint_doctor.rules.interface import Diagnosis, Rule, Subject, keys_of


def check(subject: Subject) -> Iterator[Diagnosis]:
    fit = subject.fit
    if fit is None:
        return
    loader = fit.model.loader
    severity, outcome = loader.unexpected_severity, loader.on_unexpected
    advice = "Build the model as it was when the file was saved. Or"
    if not loader.strict:
        advice = "Nothing to do, unless the model should use them. To save space,"
    for proved in (True, False):
        tensors = [t for t, equal in fit.non_persistent.items() if bool(equal) is proved]
        if tensors:
            yield _non_persistent(fit, tensors, severity, outcome)
    named = {fit.name_of(tensor): tensor for tensor in fit.unexpected}
    for change, names in by_depth(fit, list(named)).items():
        cause = depth_text(change) if change else "The file has tensors that the model lacks."
        yield Diagnosis(
            severity,
            Side.PAIR,
            keys_of(named[name] for name in names),
            f"{cause} {outcome}",
            f"{advice} leave them out with `fix --drop GLOB` or --unsafe."
            if fit.shares_any_tensor
            else "No key fits, so this is probably another model's file. Check --model and --key.",
            lossy("dropped", (drop(named[n].key) for n in names))
            if fit.shares_any_tensor
            else None,
        )
    if fit.unexpected_names:
        keys = tuple(map(fit.weights.key_for, fit.unexpected_names))
        message = f"Beside the weights are entries that the model lacks. {outcome}"
        yield Diagnosis(
            severity, Side.PAIR, keys, message, "`fix --extract` writes the weights alone."
        )


def _non_persistent(fit: Fit, tensors: list[Tensor], severity: Severity, outcome: str) -> Diagnosis:
    equal = fit.non_persistent[tensors[0]]
    hints = {
        True: "The model computes the same values, so `fix --model` drops them.",
        False: "The model computes other values. Make the buffer persistent, or drop it with `fix "
        "--unsafe`.",
        None: "`fix --model` drops them if the model proves to compute the same values; --unsafe, "
        "in any case.",
    }
    make = safe if equal and fit.model.loader.strict else lossy
    return Diagnosis(
        severity,
        Side.PAIR,
        keys_of(tensors),
        f"The model keeps this buffer as non-persistent, and the file has a copy. {outcome}",
        hints[equal] if fit.model.loader.strict else "Nothing to do.",
        make("dropped a buffer that the model computes", map(drop, keys_of(tensors))),
    )


RULE = Rule(
    "unexpected-key",
    check,
    summary="The file has a tensor that the model lacks",
    what="The model lost layers or a head, or a buffer such as `position_ids` became "
    "non-persistent.",
    consequence="`load_state_dict` fails. `from_pretrained` skips the key, so there it is only an "
    "info.",
    example='self.register_buffer("position_ids", ids, persistent=False)  # was saved once',
    repair="Safe: a non-persistent buffer is dropped when the freshly built model has the same "
    "values. Unsafe: any other key is dropped.",
    symptoms=("unexpected key(s)", "position_ids"),
    needs_model=True,
)
