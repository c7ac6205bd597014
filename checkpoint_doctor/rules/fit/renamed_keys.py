"""Keys that the model knows under another name."""

from collections.abc import Iterator

from checkpoint_doctor.core.findings import Severity, Side
from checkpoint_doctor.core.index import Tensor
from checkpoint_doctor.core.steps import (
    guess,
    rename,
    safe,
)
from checkpoint_doctor.core.text import list_text
from checkpoint_doctor.matching.fit import Fit
from checkpoint_doctor.matching.known_names import WRAPPERS
from checkpoint_doctor.matching.names import Cause
from checkpoint_doctor.rules.interface import Diagnosis, Rule, Subject, keys_of

_OLD_NAMES = {
    Cause.GAMMA_BETA: "One side calls a norm's weight and bias gamma and beta",
    Cause.WEIGHT_NORM: "File and model use different weight_norm APIs",
}


def check(subject: Subject) -> Iterator[Diagnosis]:
    fit = subject.fit
    if fit is None:
        return
    for cause in (Cause.WRAPPING, *_OLD_NAMES):
        names = {
            tensor: match.name for tensor, match in fit.renames.items() if match.cause is cause
        }
        if names:
            yield _proved(fit, names, _OLD_NAMES.get(cause) or _wrapping(names))
    if fit.guesses:
        shown = list_text((f"{p.tensor.name} -> {p.wanted.name}" for p in fit.guesses), 4)
        yield Diagnosis(
            Severity.ERROR,
            Side.PAIR,
            keys_of(pair.tensor for pair in fit.guesses),
            f"These look renamed, going by shape, name and order: {shown}. "
            + fit.model.loader.on_renamed,
            "If that is right, `fix --unsafe` applies it; or name each with --rename OLD=NEW.",
            guess(
                f"renamed by a guess ({shown})",
                (rename(p.tensor.key, fit.weights.key_for(p.wanted.name)) for p in fit.guesses),
            ),
        )


def _proved(fit: Fit, names: dict[Tensor, str], cause: str) -> Diagnosis:
    refused = any(
        t.name in fit.as_saved.unexpected or n in fit.as_saved.missing for t, n in names.items()
    )
    tensor, name = max(names.items(), key=lambda item: item[1] in fit.model.tensors)
    key_for = fit.weights.key_for
    steps = [rename(old.key, key_for(new)) for old, new in names.items()]
    if fit.renames[tensor].cause is Cause.WRAPPING:
        steps += [rename(key_for(old), key_for(new)) for old, new in fit.entry_renames.items()]
    return Diagnosis(
        Severity.ERROR if refused else Severity.INFO,
        Side.PAIR,
        keys_of(names),
        f"{cause}: the file's {tensor.name} is the model's {name}. "
        + (
            fit.model.loader.on_renamed if refused else "The model's load hooks accept these names."
        ),
        "`fix --model` renames them.",
        safe(f"renamed ({tensor.name} -> {name})", steps),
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


RULE = Rule(
    "renamed-keys",
    check,
    summary="The file has the model's tensors under other names",
    what="Wrappers put segments into keys (DataParallel, DDP, torch.compile, FSDP, activation "
    "checkpointing, a trainer's `model.`), a model can have a prefix that the file lacks, and "
    "names change: gamma and beta, weight_norm's two APIs, a refactoring.",
    consequence="`load_state_dict` lists every key twice, as missing and as unexpected. With "
    "`strict=False` it loads nothing and says nothing.",
    example='torch.save(nn.DataParallel(model).state_dict(), "a.pt")  # module.fc.weight\n'
    'model.load_state_dict(torch.load("a.pt"))                # wants fc.weight',
    repair="Safe for wrappers, prefixes and known old names, guided by the model's keys; "
    "`_metadata` follows. Other renames are guesses from shape, name and order, and need "
    "`--unsafe` or `--rename`.",
    symptoms=(
        "missing key(s)",
        "unexpected key(s)",
        "_orig_mod.",
        '"module.',
        "were not used when initializing",
    ),
    needs_model=True,
)
