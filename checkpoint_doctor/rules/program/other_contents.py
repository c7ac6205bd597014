"""A program that takes a file for something else than it holds."""

import re
from collections.abc import Collection, Mapping
from typing import Any, NamedTuple

from checkpoint_doctor.core.findings import Location, Severity, Side
from checkpoint_doctor.core.text import list_text, suggestion
from checkpoint_doctor.matching.known_names import WEIGHT_ENTRIES
from checkpoint_doctor.matching.names import part_of, unwrapped
from checkpoint_doctor.rules.interface import Diagnosis, Rule, checked_elsewhere

Place = tuple[str, ...]
# The `kind`, `class` and `keys` of each part of a file.
Contents = Mapping[Place, Mapping[str, Any]]

_KINDS = {
    "weights": "a bare state dict: weights by name, and nothing else",
    "optimizer": "an optimizer's state dict",
    "module": "a whole pickled model",
    "none": "None",
    "tensor": "one tensor",
}
# Entries by which a trainer's files are known.
_WRITERS = {
    "fairseq": {"optimizer_history", "extra_state"},
    "Lightning": {"pytorch-lightning_version"},
    "DeepSpeed": {"ds_version"},
    "OpenNMT-py": {"generator", "vocab", "opt"},
    "Ultralytics": {"train_args", "best_fitness"},
}
_TRAINING_STATE = re.compile(r"optim|sched|scaler|epoch|step|^iter|^ema$", re.I)
_NO_RESUME = (
    "Training cannot go on from this file where it stopped. Resume from one that was saved during "
    "training, or load the weights alone and start a new run from them."
)


def _subscripts(at: Place) -> str:
    return "".join(f"[{name!r}]" for name in at)


def _named(at: Place) -> str:
    return f"The file's `{_subscripts(at)}`" if at else "The file"


def _described(part: Mapping[str, Any]) -> str:
    if part["kind"] == "dict":
        return f"a dict with {list_text(part['keys'], 12)}" if part["keys"] else "an empty dict"
    return _KINDS.get(part["kind"], f"a {part['class']}")


def _error(message: str, hint: str) -> Diagnosis:
    return Diagnosis(Severity.ERROR, Side.PAIR, (), message, hint)


def _places(contents: Contents, kind: str, within: Place) -> list[Place]:
    found = (at for at, part in contents.items() if part["kind"] == kind)
    return [at for at in found if at[: len(within)] == within]


def of_another_model(contents: Contents, key: str, wanted: Collection[str]) -> Diagnosis | None:
    """`wanted` are the keys of the model that the entry was for. No other entry may have them."""
    held = [name for at in _places(contents, "weights", ()) for name in contents[at]["keys"]]
    # A prefix or a parametrization changes none of the layers' names.
    ours, theirs = (
        {p for name in names for p in unwrapped(name).split(".")[:-1] if not p.isdecimal()}
        for names in (held, wanted)
    )
    if not ours or not theirs or 4 * len(ours & theirs) > min(len(ours), len(theirs)):
        return None
    parts = [
        list_text(f"`{p}`" for p in dict.fromkeys(map(part_of, names))) for names in (held, wanted)
    ]
    return _error(
        f"The program reads the entry `{key}`. The file has none: it is "
        f"{_described(contents[()])}. Its weights are of another model too: they have {parts[0]}, "
        f"where this one has {parts[1]}.",
        "Give the program a checkpoint of its own model. Reading another entry would not help.",
    )


class Reading(NamedTuple):
    """What the source shows about a line that reads an entry."""

    key: str
    # Whether the line passes the entry to `load_state_dict`.
    is_for_weights: bool
    # Whether the code around it is about resuming.
    resumes: bool
    # The entries that the next lines read from the same dict.
    others: Collection[str]
    # Where the project makes a dict with just the file's entries, and one with this entry too.
    saved_at: Location | None
    wanted_at: Location | None


def of_key(contents: Contents, at: Place, reading: Reading) -> Diagnosis:
    part, key = contents[at], reading.key
    if part["kind"] == "weights" and "." in key:
        return _of_a_weights_key(part["keys"], key)
    lacking = [key, *(other for other in reading.others if other not in part["keys"])]
    message = (
        f"The program reads {list_text((f'`{name}`' for name in lacking), 6)}. {_named(at)} has no "
        f"such entry: it is {_described(part)}."
    )
    if writer := next((w for w, marks in _WRITERS.items() if marks <= {*part["keys"]}), None):
        message += f" Those are the entries that {writer} writes."
    cause, hint = _why_absent(contents, at, reading, lacking)
    return _error(f"{message} {cause}".rstrip(), hint)


def _why_absent(
    contents: Contents, at: Place, reading: Reading, lacking: list[str]
) -> tuple[str, str]:
    key, is_bare = reading.key, contents[at]["kind"] == "weights"
    resumes = reading.resumes or any(map(_TRAINING_STATE.search, lacking))
    wants_weights = not _TRAINING_STATE.search(key) and (
        key in WEIGHT_ENTRIES or "state_dict" in key or "model" in key or reading.is_for_weights
    )
    if resumes and not _places(contents, "optimizer", ()) and _places(contents, "weights", ()):
        whole = f" The save at {reading.wanted_at} writes one." if reading.wanted_at else ""
        return (
            "It has weights but no optimizer, as a published or exported file does, so training "
            "cannot resume from it.",
            f"Resume from a full training checkpoint.{whole} Or give this file as the weights to "
            "start a new run from, by an option such as `pretrained`, `load_from` or `warm_start`.",
        )
    if wants_weights and is_bare and len(lacking) == 1:
        return (
            "The program expects the weights inside a dict.",
            f"Leave out `[{key!r}]`: what was loaded is the state dict itself.",
        )
    kind = "weights" if wants_weights else "optimizer" if "optim" in key.lower() else ""
    if len(lacking) == 1 and (places := _places(contents, kind, at)):
        found = list_text(f"`{_subscripts(place[len(at) :])}`" for place in places)
        which = "that" if len(places) == 1 else "the one that is meant"
        return (
            f"The {'weights are' if wants_weights else 'optimizer is'} under {found}.",
            f"If this is the right file, read {which} in place of `[{key!r}]`.",
        )
    if reading.wanted_at:
        return (
            f"It is another kind of file than the one that {reading.wanted_at} saves.",
            "Give the program a file from that save.",
        )
    if reading.saved_at:
        return (
            f"The file is as {reading.saved_at} saves it, so the project's own saving and loading "
            "disagree.",
            f"Take out the read, or give it a default with `.get({key!r})`, and save it too.",
        )
    return (
        f"This line is written for another layout of file.{suggestion(key, contents[at]['keys'])}",
        "Use the loader or converter that is made for this file, or the version of the program "
        "that saved it.",
    )


def _of_a_weights_key(keys: Collection[str], key: str) -> Diagnosis:
    said = f"The program reads the entry `{key}`."
    if alike := [own for own in keys if own.endswith(f".{key}") or key.endswith(f".{own}")]:
        return _error(
            f"{said} The file calls it `{alike[0]}`: the keys differ by a prefix.",
            "Add or take off that prefix, in every key, before this line.",
        )
    return _error(
        f"{said} The file's weights have no such key, so it is of another model, or of another "
        f"version of this one.{suggestion(key, keys)}",
        "Use the file that was saved from this model. `inspect` lists the keys.",
    )


def of_use(contents: Contents, at: Place, use: str) -> Diagnosis:
    """`use` is how Python's error ends, such as "is not callable"."""
    part = contents[at]
    message = f"{_named(at)} is {_described(part)}, which {use}."
    if part["kind"] == "none" and (not at or _TRAINING_STATE.search(at[-1])):
        return _error(f"{message} It was saved without this part, or stripped of it.", _NO_RESUME)
    if part["kind"] == "none":
        return _error(
            f"{message} What holds it is {_described(contents[at[:-1]])}. The code that reads the "
            "file expects another layout than the code that saved it wrote.",
            "Use the version of the program or library that the file was made for. If the file is "
            "the newer of the two, upgrade.",
        )
    if part["kind"] == "module":
        return _error(
            f"{message} It was saved with `torch.save(model)`, and the program expects a dict.",
            "Use what was loaded as the model itself, or take its weights with `.state_dict()`.",
        )
    if part["kind"] == "optimizer":
        return _error(
            f"{message} The program expects the optimizer object itself.",
            "Build a new optimizer, and give this to its `load_state_dict`.",
        )
    if places := _places(contents, "module", at):
        return _error(
            f"{message} The program expects the model itself.",
            f"Take the model out of it, with `{_subscripts(places[0][len(at) :])}`.",
        )
    if places := _places(contents, "weights", at):
        return _error(
            f"{message} The program expects a whole model, and a state dict has no model's code.",
            "Build the model from its class, and then call "
            f"`model.load_state_dict(torch.load(path){_subscripts(places[0])})`.",
        )
    return _error(message, "Use the file that this program saves.")


RULE = Rule(
    "other-contents",
    checked_elsewhere,
    summary="The program expects other contents than the file has",
)
