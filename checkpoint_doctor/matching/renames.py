"""The renames that are proved: which of them the loader needs, and the claims that make them."""

from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field

from checkpoint_doctor.core.findings import Severity
from checkpoint_doctor.core.keys import is_module_state
from checkpoint_doctor.core.layout import Dims
from checkpoint_doctor.core.model import Model, ModelIndex, Offer, Trial
from checkpoint_doctor.core.text import list_text
from checkpoint_doctor.matching.claims import Claim, Move
from checkpoint_doctor.matching.known_names import WRAPPERS
from checkpoint_doctor.matching.mismatch import Mismatch, Phrases
from checkpoint_doctor.matching.names import NameMatch, match_names, rename_modules
from checkpoint_doctor.matching.predict import predict_trial
from checkpoint_doctor.matching.spellings import SPELLINGS
from checkpoint_doctor.matching.weights import Weights


class RenamedKeys(Mismatch):
    """The file's `key` is the model's `name`: they differ by prefixes or by a known spelling."""

    rules = ("renamed-keys",)
    key: str
    name: str
    spelling: str | None = None
    # Segments of the keys that only one side has.
    only_in_file: tuple[str, ...]
    only_in_model: tuple[str, ...]
    # Set if taking this off every key is the whole rename.
    prefix: str | None = None
    # Whether the model's load hooks take the keys as they are.
    is_accepted: bool = False

    def phrases(self) -> Phrases:
        ours, theirs = _segments_text(self.only_in_file), _segments_text(self.only_in_model)
        is_prefix = self.key.endswith(self.name) or self.name.endswith(self.key)
        what = "the prefix" if is_prefix else "the segment"
        if self.spelling:
            cause = f"The keys are spelt differently ({self.spelling})"
        elif ours and theirs:
            cause = f"The keys have {ours} where the model has {theirs}"
        else:
            cause = f"Only the {'file' if ours else 'model'}'s keys have {what} {ours or theirs}"
        problem = f"{cause}: the file's {self.key} is the model's {self.name}."
        if self.is_accepted:
            return Phrases(
                problem, "The model's load hooks accept these names.", "", "renames them"
            )
        advice = "Rename the keys."
        if self.prefix:
            advice = f"Load `{{k.removeprefix({self.prefix!r}): v for k, v in state.items()}}`."
        return Phrases(problem, self.loader.on_renamed, advice, "renames them")


def _segments_text(parts: tuple[str, ...]) -> str:
    return list_text(f"`{p}.` (from {WRAPPERS[p]})" if p in WRAPPERS else f"`{p}.`" for p in parts)


@dataclass(frozen=True, slots=True)
class Naming:
    # The loader's verdict on the file as it is, and once the renames are made.
    as_saved: Trial
    trial: Trial
    # By the file's names, of tensors and of entries such as `_extra_state`.
    renames: dict[str, NameMatch] = field(default_factory=dict)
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
    # A prefix such as `0.` may pick the wrong layer, so it counts only if every key then fits.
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
    if naming.handled:
        return
    for spelling in (None, *SPELLINGS):
        renames = {old: m.name for old, m in naming.renames.items() if m.spelling is spelling}
        names = {weights.tensors[k]: new for k, new in renames.items() if k in weights.tensors}
        if not names:
            continue
        verdict = naming.as_saved
        refused = any(
            t.name in verdict.unexpected or n in verdict.missing for t, n in names.items()
        )
        tensor, name = max(names.items(), key=lambda item: item[1] in model.tensors)
        prefix = tensor.name.removesuffix(name)
        is_uniform = all(
            old.removeprefix(prefix) == naming.name_for(old) for old in weights.tensors
        )
        yield Claim(
            rule="renamed-keys",
            severity=Severity.ERROR if refused else Severity.INFO,
            moves=tuple(Move((t,), (new,), (t.key,), same=True) for t, new in names.items()),
            entry_renames=tuple(item for item in renames.items() if item[0] not in weights.tensors),
            facts=RenamedKeys(
                key=tensor.name,
                name=name,
                spelling=spelling.name if spelling else None,
                only_in_file=_extra_segments((t.name, new) for t, new in names.items()),
                only_in_model=_extra_segments((new, t.name) for t, new in names.items()),
                prefix=prefix if is_uniform else None,
                is_accepted=not refused,
            ),
            action=f"renamed ({tensor.name} -> {name})",
        )


def renamed_by_segments(missing: Sequence[str], unexpected: Sequence[str]) -> RenamedKeys | None:
    """Recognise lists that are equal but for segments of one side, such as PEFT's `.default`."""
    in_file, in_model = _segments(unexpected), _segments(missing)
    differing = in_file ^ in_model
    if not (in_file < in_model or in_model < in_file) or any(map(str.isdecimal, differing)):
        return None

    def shared_part(key: str) -> str:
        return ".".join(part for part in key.split(".") if part not in differing)

    keys = {shared_part(key): key for key in unexpected}
    names = {shared_part(name): name for name in missing}
    if not len(keys) == len(unexpected) == len(missing) or keys.keys() != names.keys():
        return None
    first = next(iter(keys))
    return RenamedKeys(
        key=keys[first],
        name=names[first],
        only_in_file=tuple(sorted(in_file - in_model)),
        only_in_model=tuple(sorted(in_model - in_file)),
    )


def _segments(keys: Iterable[str]) -> set[str]:
    return {part for key in keys for part in key.split(".")}


def _extra_segments(pairs: Iterable[tuple[str, str]]) -> tuple[str, ...]:
    """Return the segments that the first name of a pair has more often than the second."""
    extra = (Counter(first.split(".")) - Counter(second.split(".")) for first, second in pairs)
    return tuple(dict.fromkeys(part for parts in extra for part in parts))
