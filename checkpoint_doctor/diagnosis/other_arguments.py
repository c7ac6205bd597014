"""Rewords the findings that other arguments for the model would mend."""

import json
from collections.abc import Iterable, Iterator

from checkpoint_doctor.core.findings import Safety, Severity
from checkpoint_doctor.core.model import ArgumentChange, FoundArguments
from checkpoint_doctor.core.shell import command_text
from checkpoint_doctor.core.text import dims_text, list_text, sentences_of, shorten
from checkpoint_doctor.core.ways import Way
from checkpoint_doctor.matching.fit import Fit
from checkpoint_doctor.matching.shapes import CLASSES, SIZE_SYMPTOM, VOCABULARY
from checkpoint_doctor.rules.interface import Diagnosis, Subject

_MISFITS = ("shape-mismatch", "missing-key", "unexpected-key", "renamed-keys")
_BUILT_OTHERWISE = "The file was saved from a model built otherwise"


def is_misfit(rule: str, diagnosis: Diagnosis) -> bool:
    """Tell whether the model and the file disagree in a way that no safe repair mends."""
    is_safe = diagnosis.repair is not None and diagnosis.repair.safety is Safety.SAFE
    return (
        rule in _MISFITS
        and diagnosis.severity is not Severity.INFO
        and (diagnosis.suggests_arguments or not is_safe)
    )


def with_other_arguments(
    diagnoses: Iterable[tuple[str, Diagnosis]], subject: Subject
) -> Iterator[tuple[str, Diagnosis]]:
    found = subject.fit.model.found if subject.fit else None
    for rule, diagnosis in diagnoses:
        mended = found and found.changes and not found.remaining.issuperset(diagnosis.keys)
        if found and found.are_guessed and is_misfit(rule, diagnosis):
            yield rule, _in_doubt(diagnosis)
        elif subject.fit and found and mended and is_misfit(rule, diagnosis):
            yield rule, _reworded(diagnosis, found, subject.fit)
        else:
            yield rule, diagnosis


def _in_doubt(diagnosis: Diagnosis) -> Diagnosis:
    return diagnosis._replace(
        message="I cannot tell whether the file fits. The model was built with guessed arguments, "
        "and these keys may differ for that reason alone.",
        hint="Give the real arguments with --model-args. Or put `ckpt-doctor run --` in front of "
        "your own program, which builds the real model.",
        repair=None,
    )


def caveat(diagnosis: Diagnosis) -> str:
    """Say why making the sizes agree may not be the whole cure."""
    if VOCABULARY in diagnosis.message or CLASSES in diagnosis.message:
        return (
            "That number counts tokens, labels or ids: use the tokenizer, the list or the prepared "
            "data that the file was trained with. With others it would load, and answer wrongly."
        )
    return (
        "If a config, flag or name chooses the variant, change that and not the size alone: "
        "settings that no shape shows, such as heads and strides, may differ too."
    )


def _reworded(diagnosis: Diagnosis, found: FoundArguments, fit: Fit) -> Diagnosis:
    cause = f"{list_text(map(_change_text, found.changes), 8)}."
    if found.remaining:
        cause = (
            f"No arguments that were tried fit. In the nearest, {cause} That leaves "
            f"{list_text(sorted(found.remaining))}."
        )
    elif found.in_own_config:
        cause = f"config.json does not describe these weights: {cause}"
    else:
        cause = f"{_BUILT_OTHERWISE}: {cause}"
    options = ("--model-args", json.dumps(found.values, default=repr))
    lossy = [
        part
        for part in sentences_of(diagnosis.hint)
        if "--unsafe" in part or "`fix --model`" in part
    ]
    writes = found.in_own_config and not found.remaining
    step = "`fix` writes that into config.json, given" if writes else "Build the model with"
    way = Way(options, command="fix" if found.repairable or writes else "inspect")
    return diagnosis._replace(
        message=f"{cause} {_example(diagnosis, fit)}",
        hint=" ".join(
            (f"{step} {command_text(options)}.", *[caveat(diagnosis)] * (not writes), *lossy)
        ),
        ways=(way, *diagnosis.ways),
    )


def built_otherwise(changes: Iterable[ArgumentChange], diagnosis: Diagnosis, fit: Fit) -> str:
    cause = list_text(map(_change_text, changes), 8)
    return f"{_BUILT_OTHERWISE}: {cause}. {_example(diagnosis, fit)}"


def _change_text(change: ArgumentChange) -> str:
    given, needed = (
        shorten(json.dumps(v, default=repr), 120) for v in (change.given, change.needed)
    )
    return f"`{change.name}` is {given} where the file needs {needed}"


def _example(diagnosis: Diagnosis, fit: Fit) -> str:
    for tensor, wanted in ((pair.tensor, pair.wanted) for pair in fit.pairs):
        if (tensor.key,) == diagnosis.keys[:1] and tensor.view.shape != wanted.shape:
            return (
                f"So {tensor.name} is {dims_text(tensor.view.shape)} in the file and "
                f"{dims_text(wanted.shape or ())} in the model."
                + f" {SIZE_SYMPTOM}"
                * (SIZE_SYMPTOM in diagnosis.message)
            )
    return diagnosis.message
