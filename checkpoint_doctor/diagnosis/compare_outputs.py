"""The part of `diff` that runs the model on each checkpoint."""

from dataclasses import replace

from checkpoint_doctor.config.options import Options
from checkpoint_doctor.core.errors import DoctorError
from checkpoint_doctor.core.records import ForwardRecord
from checkpoint_doctor.core.results.diff import LayerChange, OutputChange
from checkpoint_doctor.core.running import Raised
from checkpoint_doctor.core.text import list_text
from checkpoint_doctor.diagnosis.differences import Compared
from checkpoint_doctor.diagnosis.examine import Examiner
from checkpoint_doctor.diagnosis.forward import (
    built_spec,
    main_dtype,
    tensors_by_name,
    why_it_cannot_run,
)
from checkpoint_doctor.matching import records as compare
from checkpoint_doctor.model.forward import run_forward
from checkpoint_doctor.model.opening import open_model
from checkpoint_doctor.rules.diagnose import diagnose
from checkpoint_doctor.rules.registry import RULES


def compare_outputs(
    sides: list[Compared], options: list[Options], notes: list[str]
) -> tuple[tuple[OutputChange, ...], tuple[LayerChange, ...], bool]:
    """Return the changes, and whether the outputs count as different."""
    old, new = (_run(side, given, notes) for side, given in zip(sides, options, strict=True))
    if old.dtype != new.dtype:
        notes.append(f"The first model ran in {old.dtype}, and the second in {new.dtype}.")
    if compare.input_differs(old, new):
        notes.append("The two were given different inputs.")
    if added := compare.added_outputs(old, new):
        notes.append(f"Only the second returns {list_text(added)}.")
    outputs = compare.output_changes(old, new)
    # Both ran on this machine, so the rounding of 16 bits is a difference too.
    differ = any(output.relative_error > compare.TOLERANCES["float32"] for output in outputs)
    return outputs, compare.layer_changes(compare.call_pairs(old, new)), differ


def _run(side: Compared, options: Options, notes: list[str]) -> ForwardRecord:
    assert options.model is not None
    path = side.checkpoint.path
    with open_model(options.model) as model:
        spec = built_spec(model, "`diff --model`")
        subject = Examiner(options, model).subject(side.checkpoint, None, options.key)
    reason = why_it_cannot_run(options, replace(subject, values=side.values))
    if not reason and diagnose(subject, [RULES["ignored-scales"]]):
        reason = "its weights are stored with scales, which the model would ignore"
    if reason:
        raise DoctorError(
            f"The model cannot run on {path}, because {reason}. `ckpt-doctor inspect --model` says "
            "whether `fix` can write a file that runs."
        )
    assert subject.fit is not None
    if unused := subject.fit.trial.unexpected:
        notes.append(f"The model ran without {list_text(unused)} of {path}.")
    tensors = tensors_by_name(subject.fit)
    dtype = None
    # A model that mixes dtypes as its file does is left as it is.
    if any(pair.tensor.view.dtype != pair.wanted.dtype for pair in subject.fit.pairs):
        dtype = main_dtype((t.view.dtype, t.view.numel) for t in tensors.values())
    faults, runs = run_forward(spec, tensors, options.inputs, dtype=dtype, builds=1)
    for fault in faults:
        if isinstance(fault, Raised):
            raise DoctorError(
                f"With {path}, the forward pass fails in {fault.layer}: {fault.error.rstrip('.')}. "
                "Check the shape and dtype of --input."
            )
    if not runs[0].outputs:
        raise DoctorError(f"--model {spec.label} returns no tensor or number to compare.")
    return runs[0]
