"""Chooses the class or factory that fits a checkpoint, where `--model` names only a file."""

from contextlib import suppress
from dataclasses import replace

from checkpoint_doctor.core.errors import DoctorError
from checkpoint_doctor.core.model import ModelIndex
from checkpoint_doctor.core.text import list_text
from checkpoint_doctor.model.fitting import Fitting, with_guesses
from checkpoint_doctor.model.search.builds import UNBUILT_COST
from checkpoint_doctor.model.search.find import Found
from checkpoint_doctor.model.spec import ModelSpec
from checkpoint_doctor.model.worker import RequestError

_MOST_SEARCHED = 4
_SECONDS_EACH = 1.5
_COST_OF_A_PART = UNBUILT_COST // 2


def choose_attribute(fitting: Fitting, names: list[str]) -> list[str]:
    """Build the model as the best of `names`, which come likeliest first. Return notes."""
    model = fitting.model
    specs = {
        name: replace(model.named, attribute=name, label=f"{model.named.label}:{name}")
        for name in names
    }
    if len(names) == 1:
        model.rebuild(specs[names[0]])
        return []
    if not fitting.checkpoint.tensors:
        raise DoctorError(
            f"--model {model.named.label} defines {list_text(names, 8)}. Name one, as in "
            f"{specs[names[0]].label}."
        )
    costs, indexes = dict.fromkeys(names, UNBUILT_COST), {}
    for name in names:
        costs[name], indexes[name] = _measured(fitting, specs[name])
    built = dict(specs)
    searched = names[:_MOST_SEARCHED] if min(costs.values()) else []
    for name in searched:
        # A search has no network, and the code may need one even to be imported.
        with suppress(RequestError):
            found = fitting.search(specs[name], indexes.get(name), _SECONDS_EACH)
            if isinstance(found, Found):
                built[name] = with_guesses(specs[name], found.arguments)
                costs[name] = _measured(fitting, built[name])[0]
    best = min(names, key=costs.__getitem__)
    unbuilt = [name for name in names[: names.index(best)] if costs[name] == UNBUILT_COST]
    if costs[best] >= _COST_OF_A_PART and unbuilt:
        # The likelier class gets the whole search, and no verdict if that fails too.
        model.rebuild(specs[unbuilt[0]])
        return [f"Of {list_text(names, 6)}, {unbuilt[0]} was taken for the model."]
    rivals = [name for name in names if costs[name] == costs[best] < UNBUILT_COST]
    # A class and a factory that only calls it are one model.
    if len(rivals) > 1 and len({_design(fitting, built[name]) for name in rivals}) > 1:
        raise DoctorError(
            f"--model {model.named.label}: {list_text(rivals, 8)} fit {fitting.checkpoint.path} "
            "equally well, and may compute different things. Name the one that was trained, as in "
            f"{specs[best].label}."
        )
    model.rebuild(specs[best])
    return [f"Of {list_text(names, 6)}, {best} fits the file best."]


def _measured(fitting: Fitting, spec: ModelSpec) -> tuple[int, ModelIndex | None]:
    """A helper layer fits its own few keys of the file, but is not the model."""
    cost, index = fitting.outline(spec)
    if index is not None:
        matched, usual = fitting.keys_for(index), fitting.keys_for(None)
        whole = usual if matched <= usual else matched
        if 2 * len(index.tensors) < len(whole):
            cost += _COST_OF_A_PART
    return cost, index


def _design(fitting: Fitting, spec: ModelSpec) -> object:
    return fitting.model.outline(spec, with_design=True).get("design", spec.label)
