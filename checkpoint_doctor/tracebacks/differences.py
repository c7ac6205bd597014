"""Reads the keys and shapes that a loader complains of. Keys that fit are never listed."""

import re
from dataclasses import dataclass

from checkpoint_doctor.core.layout import Dims
from checkpoint_doctor.core.text import count_text, list_text
from checkpoint_doctor.matching.shapes import Shapes
from checkpoint_doctor.tracebacks.paste import squeezed, wording

_MOST_KEYS = 20_000
_KEY = r"[\w.\-/]{1,300}"
_DIMS = r"(?:torch\.Size)?\(?\[?(?P<{}>[\d,]{{0,80}})\]?\)?"
_PARTS = {"KEY": rf"(?P<key>{_KEY})", "FILE": _DIMS.format("file"), "MODEL": _DIMS.format("model")}

# What stands before a list of keys.
_MISSING = (
    r"Missing key\(s\) in state_dict:",  # torch, safetensors
    r"missing keys in state_dict:",  # torch 0.3
    r"missing_keys=",  # what load_state_dict returns
    r"are newly initialized:",  # transformers 4, diffusers
    r"missing keys in the checkpoint model loaded:",  # Trainer
    r"in the model state dict but not in the checkpoint:",  # Lightning
    r"missing adapter keys(?: while loading the checkpoint)?:",  # PEFT
    r"led to missing keys in the model:",  # diffusers' LoRA
    r"the following keys are missing:",  # diffusers
)
_UNEXPECTED = (
    r"Unexpected key\(s\) in state_dict:",
    r"unexpected key(?=\")",
    r"unexpected_keys=",
    r"were not used when initializing \w{1,99}:",
    r"unexpected keys in the checkpoint model loaded:",
    r"not in the model state dict but in the checkpoint:",
    r"unexpected adapter keys:",
    r"led to unexpected keys (?:not )?found in the model:",
)
_SHAPES = (
    r"mismatch for KEY: copying a param with shape FILE from checkpoint, the shape in current "
    r"model is MODEL",
    # torch 0.4.1 gives the model's shape as the checkpoint's.
    r"mismatch for KEY: copying a param of MODEL from checkpoint, where the shape is FILE",
    r"parameter named \"?KEY\"?, whose dimensions in the model are MODEL and whose dimensions in "
    r"the checkpoint are FILE",
    r"(?:match:|instantiated)- KEY: found shape FILE in the checkpoint and MODEL in the model",
    r"because KEY expected shape (?:tensor\(\.\.\.,[^()]{0,60}size=)?MODEL\)?, but got FILE",
    r"set a tensor of shape FILE in \"KEY\" \(which has shape MODEL",  # accelerate
)
_LOAD = re.compile(r"Error\(s\) in loading state_dict for \w|LOAD REPORT")
_QUOTED_LIST = re.compile(
    r"""[\[{("']{0,3}(?:["'][\w.\-/,]{1,200000}["']|,|\[?\.{2,}\]?|\u2026)+"""
)
_BARE_LIST = re.compile(r"(?:[\w.]{1,300},)*[\w.]{1,300}?\.(?:weight|bias)(?!,)")
# A row of transformers 5's report, where `{0, 1}` and `{0...11}` stand for several layers.
_ROW = re.compile(
    r"(?<![^\s])((?:[\w.]|\{[\d,. ]{1,80}\}){1,300}) {0,300}\| (MISSING|UNEXPECTED|MISMATCH)\b"
    r"(?:[ |]{1,40}Reinit due to size mismatch\W{1,4}ckpt: "
    rf"{_PARTS['FILE']} vs model: ?{_PARTS['MODEL']})?".replace(r"[\d,]", r"[\d, ]")
)


@dataclass(frozen=True, slots=True)
class ListedKeys:
    missing: tuple[str, ...]
    unexpected: tuple[str, ...]
    misfits: tuple[Shapes, ...]
    # Whether a list is visibly cut short.
    is_elided: bool

    @property
    def text(self) -> str:
        kinds = (
            (self.missing, "missing key"),
            (self.unexpected, "unexpected key"),
            ([misfit.name for misfit in self.misfits], "other shape"),
        )
        counts = (
            f"{count_text(len(names), noun)} ({names[0]}{', ...' if len(names) > 1 else ''})"
            for names, noun in kinds
            if names
        )
        return list_text(counts) + (", in lists that are cut short." if self.is_elided else ".")


def read_differences(text: str) -> ListedKeys | None:
    """Read the last load that the text tells of."""
    starts = [found.start() for found in _LOAD.finditer(text)]
    return (_read(text[starts[-1] :]) if starts else None) or _read(text)


def _read(text: str) -> ListedKeys | None:
    compact = squeezed(text)
    missing, missing_is_cut = _listed(_MISSING, compact)
    unexpected, unexpected_is_cut = _listed(_UNEXPECTED, compact)
    misfits = {}
    for pattern in _SHAPES:
        filled = re.sub("|".join(_PARTS), lambda part: _PARTS[part[0]], pattern)
        for found in wording(filled).finditer(compact):
            misfits[found["key"]] = _dims(found["file"]), _dims(found["model"])
    for found in _ROW.finditer(text) if "|" in text else ():
        if len(missing) + len(unexpected) + len(misfits) > _MOST_KEYS:
            break
        names = _expanded(found[1])
        if found[2] != "MISMATCH":
            (missing if found[2] == "MISSING" else unexpected).extend(names)
        elif found["file"] is not None:
            misfits |= dict.fromkeys(names, (_dims(found["file"]), _dims(found["model"])))
    # torch states both shapes for any failure to copy, also where they are equal.
    unequal = tuple(Shapes(name, *pair) for name, pair in misfits.items() if pair[0] != pair[1])
    if not (missing or unexpected or unequal):
        return None
    return ListedKeys(
        tuple(dict.fromkeys(missing)),
        tuple(dict.fromkeys(unexpected)),
        unequal,
        missing_is_cut or unexpected_is_cut or bool(re.search(r"\]\)\.(\.\.|\u2026)", compact)),
    )


def _listed(openings: tuple[str, ...], compact: str) -> tuple[list[str], bool]:
    """Return the keys of the last such list, and whether some are left out."""
    ends = [found.end() for found in wording("|".join(openings)).finditer(compact)]
    found = ends and (_QUOTED_LIST.match(compact, ends[-1]) or _BARE_LIST.match(compact, ends[-1]))
    if not found:
        return [], False
    names = [name for name in re.findall(r"\w[\w.\-/]*", found[0]) if ".." not in name]
    is_cut = ".." in found[0] or found[0].endswith(",") or "\u2026" in found[0]
    return [name[:300] for name in names[:_MOST_KEYS]], is_cut or len(names) > _MOST_KEYS


def _dims(text: str) -> Dims:
    return tuple(map(int, re.findall(r"\d+", text)))


def _expanded(pattern: str) -> list[str]:
    names = [""]
    for position, part in enumerate(re.split(r"[{}]", pattern)):
        choices = [part]
        if position % 2 and (numbers := _dims(part)):
            run = range(numbers[0], numbers[-1] + 1)[:1000] if "..." in part else numbers
            choices = [str(number) for number in run]
        names = [name + choice for name in names[:1000] for choice in choices][:_MOST_KEYS]
    return names
