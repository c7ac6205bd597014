"""Whatever else the model's loader objects to."""

from collections.abc import Iterator

from checkpoint_doctor.core.findings import Severity, Side
from checkpoint_doctor.core.index import Form
from checkpoint_doctor.matching.claims import Pair
from checkpoint_doctor.matching.fit import Fit
from checkpoint_doctor.rules.interface import Diagnosis, Rule, Subject, keys_of


def check(subject: Subject) -> Iterator[Diagnosis]:
    fit = subject.fit
    if fit is not None and fit.trial.error and not any(c.explains_error for c in fit.claims):
        yield Diagnosis(
            Severity.ERROR,
            Side.PAIR,
            (),
            f"A trial load with the file's keys, shapes and dtypes fails: {fit.trial.error}",
            "Look at the entry that the error names, and at the model's load hooks.",
        )
    if fit is not None and fit.model.loader.copies:
        pairs = [p for p in fit.pairs if _cannot_be_copied(p, fit)]
        if pairs:
            yield Diagnosis(
                Severity.ERROR,
                Side.PAIR,
                keys_of(pair.tensor for pair in pairs),
                f"{pairs[0].tensor.name} is {pairs[0].tensor.form} in the file, and not in the "
                "model. load_state_dict cannot copy the one into the other, and fails.",
                "Convert it before loading, with to_dense(), to_sparse() or dequantize().",
            )


def _cannot_be_copied(pair: Pair, fit: Fit) -> bool:
    """Stand-ins are all dense, so the trial load cannot show this."""
    form, wanted = pair.tensor.form, pair.wanted
    if form is Form.QUANTIZED:
        return wanted.dtype.is_number
    if wanted.stride is not None:
        return form is Form.SPARSE
    # A manifest may leave strides out.
    return form is Form.DENSE and wanted.shape is not None and not fit.trial.predicted


RULE = Rule(
    "load-failure",
    check,
    summary="A trial load fails for a reason that no other rule explains",
    symptoms=(
        "expected torch.tensor or tensor-like object",
        "between dense and sparse",
        "copying from quantized tensor",
    ),
    needs_model=True,
)
