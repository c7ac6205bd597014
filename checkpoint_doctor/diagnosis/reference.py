"""`--reference`: records what a model computes, or holds it to what was recorded."""

from collections.abc import Sequence

from checkpoint_doctor.core.facts import Facts
from checkpoint_doctor.core.records import ForwardRecord
from checkpoint_doctor.core.running import LayerInfo
from checkpoint_doctor.core.text import count_text, list_text
from checkpoint_doctor.matching import records as compare
from checkpoint_doctor.model.reference import Reference, read_reference, write_reference
from checkpoint_doctor.rules.running.outputs_changed import FolderSettingsChanged, OutputsChanged


def record(path: str, labels: Sequence[str], runs: Sequence[ForwardRecord]) -> str:
    """Return a note that says what was recorded."""
    write_reference(path, labels, runs)
    run = runs[0]
    counts = count_text(len(run.outputs), "output"), count_text(len(run.calls), "layer call")
    return f"Recorded in {path}: {list_text([*counts, *run.settings], 9)}."


def compare_with(path: str, runs: Sequence[ForwardRecord]) -> tuple[list[Facts], list[str]]:
    """Return what has changed, and notes."""
    reference = read_reference(path)
    old, new = reference.runs[-1], runs[-1]
    # float32 shows the smallest changes, so it goes first.
    pairs = [(old, new)]
    if len(runs) == len(reference.runs) > 1:
        pairs.append((reference.runs[0], runs[0]))
    changed = next(filter(None, (_outputs_changed(path, reference, *pair) for pair in pairs)), None)
    found: list[Facts] = [changed] if changed else []
    if changes := _settings_changed(old, new):
        layer = "input" if any(name.startswith("tokenizer") for name in changes) else ""
        settings = FolderSettingsChanged(reference=path, layer=layer, changes=changes)
        # Another tokenizer is the one cause of another input.
        found = [settings] if layer and changed and changed.input_differs else [*found, settings]
    notes = []
    if not changed:
        error = max(output.relative_error for output in compare.output_changes(old, new))
        though = ", though the input is another" if compare.input_differs(old, new) else ""
        notes.append(
            f"The outputs agree with {path}{though}: relative error {error:.2g} in {old.dtype}, "
            f"where {reference.tolerances[old.dtype]:g} is allowed."
        )
    if added := [*compare.added_outputs(old, new), *sorted(new.settings.keys() - old.settings)]:
        notes.append(f"Not in {path}, and so not compared: {list_text(added)}.")
    return found, notes


def _outputs_changed(
    path: str, reference: Reference, old: ForwardRecord, new: ForwardRecord
) -> OutputsChanged | None:
    tolerance = reference.tolerances[old.dtype]
    worst = max(compare.output_changes(old, new), key=lambda output: output.relative_error)
    if worst.relative_error <= tolerance:
        return None
    before = after = LayerInfo("input")
    shows_in = None
    if not (input_differs := compare.input_differs(old, new)):
        calls = compare.call_pairs(old, new)
        first = compare.first_departure(calls, tolerance)
        before, after = (first.before, first.after) if first else (LayerInfo(""), LayerInfo(""))
        shows_in = compare.first_given_other_values(calls, after.name, tolerance)
    return OutputsChanged(
        reference=path,
        output=worst.name,
        shape_before=worst.shape_before,
        shape_after=worst.shape_after,
        relative_error=worst.relative_error,
        cosine=worst.cosine,
        top_agreement=worst.top_agreement,
        dtype=old.dtype,
        tolerance=tolerance,
        layer=after.name,
        line=after.line,
        kind_before=before.kind,
        kind_after=after.kind,
        shows_in=shows_in,
        recorded_input=reference.input,
        input_differs=input_differs,
    )


def _settings_changed(old: ForwardRecord, new: ForwardRecord) -> dict[str, tuple[str, str]]:
    """A field that only one side has does not count: libraries add them when they save."""
    changes = {owner: ("present", "absent") for owner in old.settings if owner not in new.settings}
    return changes | {
        f"{owner}: {name}": (value, now)
        for owner, fields in old.settings.items()
        for name, value in fields.items()
        if (now := new.settings.get(owner, {}).get(name, value)) != value
    }
