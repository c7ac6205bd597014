"""Objects that were pickled whole, and whose classes are gone or have changed."""

from checkpoint_doctor.core.findings import Severity, Side
from checkpoint_doctor.rules.interface import Diagnosis, Rule, checked_elsewhere

_OR_EXTRACT = (
    "Or `ckpt-doctor fix --extract` writes the weights as a state dict, to load into a model that "
    "you build."
)


def not_importable(wanted: str, cause: str, hint: str) -> Diagnosis:
    message = (
        f"The file holds pickled objects, which name their classes and have no code. It needs "
        f"{wanted}, {cause}"
    )
    return Diagnosis(Severity.ERROR, Side.PAIR, (), message, f"{hint} {_OR_EXTRACT}")


def outdated(layer: str, attribute: str, default: str | None, library: str | None) -> Diagnosis:
    message = (
        f"The model was pickled whole, by an older version of its code. {layer} has gained "
        f"`{attribute}` since{f', in {library}' if library else ''}, and unpickling does not run "
        "the constructor that sets it."
    )
    hint = "Use the version of the code that saved it."
    if default is not None:
        hint = (
            f"After loading, set `{attribute} = {default}`, which is the default, on each {layer} "
            "in `model.modules()`. Or use the version of the code that saved it."
        )
    return Diagnosis(Severity.ERROR, Side.PAIR, (), message, f"{hint} {_OR_EXTRACT}")


RULE = Rule(
    "pickled-class",
    checked_elsewhere,
    summary="A pickled object's class cannot be imported, or has changed",
)
