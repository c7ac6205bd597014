"""Chooses the class or factory that fits a checkpoint, where `--model` names only a file."""

from dataclasses import replace

from checkpoint_doctor.core.errors import DoctorError
from checkpoint_doctor.core.text import list_text
from checkpoint_doctor.model.fitting import Fitting
from checkpoint_doctor.model.search.bench import UNBUILT_COST
from checkpoint_doctor.model.search.find import Found
from checkpoint_doctor.model.search.gap import gap_between, index_of

_MOST_SEARCHED = 4
_SECONDS_EACH = 1.5


def choose_attribute(fitting: Fitting, names: list[str]) -> list[str]:
    """Build the model as the best of `names`, which come likeliest first. Return notes."""
    model = fitting.model
    specs = {
        name: replace(model.named, attribute=name, label=f"{model.named.label}:{name}")
        for name in names
    }
    if len(names) > 1 and not fitting.checkpoint.tensors:
        raise DoctorError(
            f"--model {model.named.label} defines {list_text(names, 8)}. Name one, as in "
            f"{specs[names[0]].label}."
        )
    costs, indexes = dict.fromkeys(names, UNBUILT_COST), {}
    for name in names if len(names) > 1 else ():
        reply = model.ask_unbuilt("outline", spec=specs[name].as_request())
        if "shapes" in reply:
            indexes[name] = index_of(reply["shapes"])
            held = fitting.shapes_for(indexes[name])
            costs[name] = gap_between(held, reply["shapes"], reply["ties"]).cost
    fitting_as_given = [name for name in names if not costs[name]]
    for name in names[:_MOST_SEARCHED] if len(names) > 1 else ():
        if min(costs.values()):
            found = fitting.search(specs[name], indexes.get(name), _SECONDS_EACH)
            costs[name] = found.cost if isinstance(found, Found) else costs[name]
    best = min(names, key=costs.__getitem__)
    model.rebuild(specs[best])
    if len(fitting_as_given) > 1:
        return [f"{list_text(fitting_as_given)} all fit the file. The first was taken."]
    return [f"Of {list_text(names, 6)}, {best} fits the file best."] * (len(names) > 1)
