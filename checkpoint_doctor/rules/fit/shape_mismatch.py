"""Tensors of another shape than the model's."""

from collections.abc import Iterator

from checkpoint_doctor.core.findings import Severity, Side
from checkpoint_doctor.core.steps import (
    Step,
    compute,
    formula,
    guess,
    safe,
)
from checkpoint_doctor.core.text import dims_text, list_text
from checkpoint_doctor.matching.depth import DepthChange, displaced_outputs
from checkpoint_doctor.matching.fit import Fit, Pair
from checkpoint_doctor.matching.shapes import WIDTH, Resize, ShapeCauses, shape_causes
from checkpoint_doctor.rules.fit.common import depth_text, take_from_model
from checkpoint_doctor.rules.interface import Diagnosis, Rule, Subject, keys_of

_SYMPTOM = 'Loading fails with "size mismatch".'


def check(subject: Subject) -> Iterator[Diagnosis]:
    fit = subject.fit
    if fit is None:
        return
    causes = shape_causes(fit)
    if causes.squeezed:
        refused = any(pair.wanted.name in fit.trial.mismatched for pair in causes.squeezed)
        yield Diagnosis(
            Severity.ERROR if refused else Severity.INFO,
            Side.PAIR,
            keys_of(pair.tensor for pair in causes.squeezed),
            f"The shapes differ only in dimensions of size 1: {_example(causes.squeezed)}. "
            + (_SYMPTOM if refused else "torch accepts this one case."),
            "`fix --model` reshapes them; no value changes.",
            safe(
                "reshaped", (_in_place(p, "reshape", shape=p.wanted.shape) for p in causes.squeezed)
            ),
        )
    if causes.transposed:
        yield _transposed(causes)
    displaced = _displaced(fit) if causes.resized else {}
    for resize in causes.resized:
        yield _resized(fit, resize, _cause(resize, displaced))
    if fit.unpaired_mismatches:
        message = (
            f"After the loader's own renaming, the file's tensors have other shapes. {_SYMPTOM}"
        )
        hint = "Build the model as it was when the file was saved."
        yield Diagnosis(Severity.ERROR, Side.PAIR, tuple(fit.unpaired_mismatches), message, hint)


def _in_place(pair: Pair, operation: str, **arguments: object) -> Step:
    return compute({pair.tensor.key: formula(operation, pair.tensor.key, **arguments)})


def _example(pairs: list[Pair]) -> str:
    tensor, wanted = pairs[0]
    return (
        f"{tensor.name} is {dims_text(tensor.view.shape)} in the file and "
        f"{dims_text(wanted.shape or ())} in the model"
    )


def _transposed(causes: ShapeCauses) -> Diagnosis:
    pairs = causes.transposed + causes.square
    message = (
        f"The weights are transposed, as between Conv1D and Linear: {_example(pairs)}. {_SYMPTOM}"
    )
    if causes.square:
        message += (
            f" Square weights of the same kind ({list_text(p.tensor.name for p in causes.square)}) "
            "are probably transposed too, and would load silently wrong."
        )
    return Diagnosis(
        Severity.ERROR,
        Side.PAIR,
        keys_of(pair.tensor for pair in pairs),
        message,
        "`fix --unsafe` transposes them all. Compare the model's outputs afterwards.",
        guess("transposed", (_in_place(pair, "permute", axes=(1, 0)) for pair in pairs)),
    )


def _displaced(fit: Fit) -> dict[str, DepthChange]:
    return displaced_outputs(
        {fit.name_of(tensor): tensor.view.shape for tensor in fit.weights.tensors.values()},
        {name: tensor.shape for name, tensor in fit.model.tensors.items()},
    )


def _cause(resize: Resize, displaced: dict[str, DepthChange]) -> str:
    if all(pair.wanted.name in displaced for pair in resize.pairs):
        change = displaced[resize.pairs[0].wanted.name]
        return f"{depth_text(change)} So the last layer of one meets an inner layer of the other:"
    sizes_by_quantity: dict[str, list[tuple[int, int]]] = {}
    for quantity, sizes in resize.quantities:
        sizes_by_quantity.setdefault(quantity, []).append(sizes)
    # Larger widths are mostly multiples of the smallest.
    changes = [
        f"the {quantity} went from {min(sizes)[0]} to {min(sizes)[1]}"
        for quantity, sizes in sorted(sizes_by_quantity.items(), key=lambda item: item[0] == WIDTH)
    ]
    return (
        "The weights are stale, or of another variant: "
        f"{list_text(changes) or 'the kind of layer changed'}."
    )


def _resized(fit: Fit, resize: Resize, cause: str) -> Diagnosis:
    repair = take_from_model(fit, (pair.wanted.name for pair in resize.pairs))
    return Diagnosis(
        Severity.ERROR,
        Side.PAIR,
        keys_of(pair.tensor for pair in resize.pairs),
        f"{cause} {_example(resize.pairs)}. {_SYMPTOM}",
        "Build the model with the file's sizes, or use the matching checkpoint."
        + (
            " `fix --unsafe` keeps what fits, and takes these untrained from the model."
            if repair
            else ""
        ),
        repair,
    )


RULE = Rule(
    "shape-mismatch",
    check,
    summary="A tensor has another shape than the model's",
    what="The finding names the cause: dimensions of size 1, transposed weights, or the quantity "
    "that changed (kernel size, width, classes, vocabulary, positions).",
    consequence="`load_state_dict` fails even with `strict=False`, after overwriting the keys that "
    "did match. A square weight that is transposed loads silently wrong.",
    example="nn.Conv2d(3, 8, 3).load_state_dict(nn.Conv2d(3, 8, 2).state_dict())",
    repair="Safe: a reshape that only adds or removes dimensions of size 1. Unsafe: a "
    "transposition, or untrained values from the freshly built model.",
    symptoms=("size mismatch for", "copying a param with shape", "ignore_mismatched_sizes"),
    needs_model=True,
)
