"""Whatever else the model's loader objects to."""

from collections.abc import Iterator

from checkpoint_doctor.core.findings import Severity, Side
from checkpoint_doctor.rules.interface import Diagnosis, Rule, Subject


def check(subject: Subject) -> Iterator[Diagnosis]:
    fit = subject.fit
    if fit is not None and fit.trial.error and not fit.obstacles:
        yield Diagnosis(
            Severity.ERROR,
            Side.PAIR,
            (),
            f"A trial load with the file's keys, shapes and dtypes fails: {fit.trial.error}",
            "Look at the entry that the error names, and at the model's load hooks.",
        )


RULE = Rule(
    "load-failure",
    check,
    summary="A trial load fails for a reason that no other rule explains",
    what="The model's own loader is run on stand-ins with the file's keys, shapes, dtypes and "
    "`_metadata`. This finding quotes any objection that is not about names or shapes.",
    consequence="The real load fails with the same error.",
    example='torch.save({"weight": array}, "a.pt")  # a NumPy array in place of a tensor',
    repair="None.",
    symptoms=("expected torch.tensor or tensor-like object",),
    needs_model=True,
)
