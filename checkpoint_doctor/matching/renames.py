"""The renames that are proved: which of them the loader needs, and the claims that make them."""

from collections.abc import Iterator
from dataclasses import dataclass, field

from checkpoint_doctor.core.findings import Severity
from checkpoint_doctor.core.index import Tensor
from checkpoint_doctor.core.keys import is_module_state
from checkpoint_doctor.core.layout import Dims
from checkpoint_doctor.core.model import Model, ModelIndex, Offer, Trial
from checkpoint_doctor.core.text import list_text
from checkpoint_doctor.matching.claims import Claim, Move
from checkpoint_doctor.matching.known_names import WRAPPERS
from checkpoint_doctor.matching.names import Match, match_names, rename_modules, spellings
from checkpoint_doctor.matching.predict import predict_trial
from checkpoint_doctor.matching.weights import Weights

_STILL_WRAPPED = " A program that wraps the model before it loads needs them as they are."


@dataclass(frozen=True, slots=True)
class Naming:
    # The loader's verdict on the file as it is, and once the renames are made.
    as_saved: Trial
    trial: Trial
    # By the file's names, of tensors and of entries such as `_extra_state`.
    renames: dict[str, Match] = field(default_factory=dict)
    # Whether the loader makes these renames itself.
    handled: bool = False

    def name_for(self, name: str) -> str:
        return self.renames[name].name if name in self.renames else name


def settle_names(weights: Weights, model: Model, as_saved: Trial) -> Naming:
    entries: dict[str, Dims] = dict.fromkeys(filter(is_module_state, weights.group.others), ())
    shapes = {name: tensor.view.shape for name, tensor in weights.tensors.items()}
    matches = match_names(shapes | entries, model.index)
    renames = {name: match for name, match in matches.items() if match.name != name}
    if renames.keys() <= entries.keys():
        return Naming(as_saved, as_saved)
    adapts = model.index.loader.adapts_names
    if adapts and not (as_saved.missing or as_saved.error):
        return Naming(as_saved, as_saved, renames, handled=True)
    trial = try_load(model, weights, {name: match.name for name, match in renames.items()})
    wrapped = any("module." in name or "_orig_mod." in name for name in renames)
    if adapts and as_saved.predicted and not wrapped:
        return Naming(trial, trial, renames, handled=True)
    # A number is no wrapper's name. Only a whole fit shows that it is the right one.
    is_numbered = any(_differ_by_a_number(old, match.name) for old, match in renames.items())
    if _objections(trial) > (0 if is_numbered else _objections(as_saved)):
        return Naming(as_saved, as_saved)
    return Naming(as_saved, trial, renames, handled=adapts and trial.missing == as_saved.missing)


def _differ_by_a_number(old: str, new: str) -> bool:
    short, long = sorted((old, new), key=len)
    return long.removesuffix(f".{short}").isdecimal()


def _objections(trial: Trial) -> int:
    return len(trial.missing) + len(trial.unexpected)


def try_load(model: Model, weights: Weights, renames: dict[str, str]) -> Trial:
    modules, versions = weights.group.modules, None
    if modules is not None:
        versions = {
            new: modules[old].version for new, old in rename_modules(modules, renames).items()
        }
    tensors = {
        renames.get(n, n): (t.view.dtype.name, t.view.shape) for n, t in weights.tensors.items()
    }
    offer = Offer(tensors, tuple(renames.get(n, n) for n in weights.group.others), versions)
    trial = model.trial(offer)
    return trial if isinstance(trial, Trial) else predict_trial(model.index, offer, trial)


def rename_claims(naming: Naming, weights: Weights, model: ModelIndex) -> Iterator[Claim]:
    renames = {} if naming.handled else naming.renames
    for spelling in (None, *spellings()):
        own = {old: match.name for old, match in renames.items() if match.spelling is spelling}
        names = {weights.tensors[old]: new for old, new in own.items() if old in weights.tensors}
        if not names:
            continue
        verdict = naming.as_saved
        refused = any(
            t.name in verdict.unexpected or n in verdict.missing for t, n in names.items()
        )
        tensor, name = max(names.items(), key=lambda item: item[1] in model.tensors)
        yield Claim(
            rule="renamed-keys",
            severity=Severity.ERROR if refused else Severity.INFO,
            moves=tuple(Move((t,), (new,), (t.key,), same=True) for t, new in names.items()),
            entry_renames=tuple(item for item in own.items() if item[0] not in weights.tensors),
            message=f"{spelling.cause if spelling else _wrapping(names)}: the file's {tensor.name} "
            f"is the model's {name}. "
            + (
                model.loader.on_renamed if refused else "The model's load hooks accept these names."
            ),
            hint="`fix --model` renames them." + _STILL_WRAPPED * (tensor.name == f"module.{name}"),
            action=f"renamed ({tensor.name} -> {name})",
        )


def _wrapping(names: dict[Tensor, str]) -> str:
    extra: dict[str, None] = {}
    lacking: dict[str, None] = {}
    for tensor, name in names.items():
        old, new = tensor.name.split("."), name.split(".")
        extra |= {part: None for part in old if old.count(part) > new.count(part)}
        lacking |= {part: None for part in new if new.count(part) > old.count(part)}

    def explained(parts: dict[str, None]) -> str:
        return list_text(
            f"`{p}.`" + (f" (from {WRAPPERS[p]})" if p in WRAPPERS else "") for p in parts
        )

    if extra and lacking:
        return (
            f"The keys have the prefix {explained(extra)} where the model has {explained(lacking)}"
        )
    if extra:
        return (
            f"The model was saved inside a wrapper, which put the prefix {explained(extra)} into "
            "its keys"
        )
    return f"The model's keys have the prefix {explained(lacking)}, which the file's lack"
