"""Turns a step's formula, which names keys, into an expression over the values that they have."""

from collections.abc import Callable, Iterable, Mapping, Sequence

from checkpoint_doctor.core.errors import DoctorError
from checkpoint_doctor.core.index import Form, Tensor, View
from checkpoint_doctor.core.steps import FRESH, Formula, Step, Term, terms_in
from checkpoint_doctor.values.computed import operand_of
from checkpoint_doctor.values.expression import Operand

# Gives the values that some tensors have in the newly built model, by their names there.
Fresh = Callable[[Sequence[str]], Mapping[str, View]]


def fresh_values(steps: Iterable[Step], fresh: Fresh) -> Mapping[str, View]:
    """Fetch all the values in one request, since each request builds the model."""
    terms = (inner for step in steps for term in step.formulas for inner in terms_in(term))
    asked = (t for t in terms if isinstance(t, Formula) and t.operation == FRESH)
    names = list(dict.fromkeys(dict(term.arguments)["name"] for term in asked))
    views = fresh(names) if names else {}
    for name in names:
        if name not in views:
            raise DoctorError(f"The freshly built model has no plain values for {name}.")
    return views


def bind(term: Term, tensor_at: Callable[[str], Tensor], untrained: Mapping[str, View]) -> Operand:
    """ValueError says why the formula does not fit these tensors."""
    if isinstance(term, str):
        tensor = tensor_at(term)
        if tensor.form is not Form.DENSE:
            raise ValueError(f"{term} is a {tensor.form} tensor, and only dense ones can be read")
        return operand_of(tensor.view)
    arguments = dict(term.arguments)
    if term.operation == FRESH:
        return untrained[arguments["name"]]
    from checkpoint_doctor.values.operations.registry import OPERATIONS

    operands = [bind(operand, tensor_at, untrained) for operand in term.operands]
    try:
        return OPERATIONS[term.operation](*operands, **arguments)
    except ValueError as error:
        raise ValueError(f"in {term.operation}, {error}") from error
