"""Whatever else the model's loader objects to."""

from collections.abc import Iterator

from checkpoint_doctor.core.facts import Facts, Reader, Words
from checkpoint_doctor.core.findings import Severity, Side
from checkpoint_doctor.core.index import Form
from checkpoint_doctor.matching.claims import Pair
from checkpoint_doctor.matching.fit import Fit
from checkpoint_doctor.rules.interface import Diagnosis, Rule, Subject, keys_of


class LoadRaised(Facts):
    """A load raised this `error`, and no rule explains it. Without a `loader`, it was a trial."""

    rules = ("load-failure",)
    error: str
    loader: str | None = None

    def words(self, reader: Reader) -> Words:
        if self.loader:
            return Words(f"{self.loader} failed, and no rule explains why: {self.error}")
        return Words(
            f"A trial load with the file's keys, shapes and dtypes fails: {self.error}",
            "Look at the entry that the error names, and at the model's load hooks.",
        )


class OtherForm(Facts):
    """`example` is dense, sparse or quantized in the file, and not in the model."""

    rules = ("load-failure",)
    example: str
    form: Form

    def words(self, reader: Reader) -> Words:
        return Words(
            f"{self.example} is {self.form} in the file, and not in the model. load_state_dict "
            "cannot copy the one into the other, and fails.",
            "Convert it before loading, with to_dense(), to_sparse() or dequantize().",
        )


def check(subject: Subject) -> Iterator[Diagnosis]:
    fit = subject.fit
    if fit is None:
        return
    if fit.trial.error and not any(claim.explains_error for claim in fit.claims):
        yield Diagnosis(Severity.ERROR, Side.PAIR, (), facts=LoadRaised(error=fit.trial.error))
    tensors = [p.tensor for p in fit.pairs if fit.model.loader.copies and _cannot_be_copied(p, fit)]
    if tensors:
        facts = OtherForm(example=tensors[0].name, form=tensors[0].form)
        yield Diagnosis(Severity.ERROR, Side.PAIR, keys_of(tensors), facts=facts)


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
